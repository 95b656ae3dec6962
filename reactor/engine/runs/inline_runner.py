"""Finishes runs with no outside effect before the commit that would have stored their start."""

import asyncio
import time
from functools import partial

from executor.attempt.executor import Executor
from executor.attempt.inline import InlineHost, can_run_inline
from executor.guards.policy import Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.recorder import log_end
from reactor.engine.runs.request_builder import RequestBuilder
from reactor.engine.runs.run import Run
from reactor.store.journal import Journal
from reactor_core import clock

_MAX_TIME_AT_ONCE = 0.015


class InlineRunner:
    """Saves such a run a task, a commit and a stored plan. Any that does not succeed starts as usual."""

    def __init__(
        self, runs: RunManager, requests: RequestBuilder, executor: Executor, journal: Journal
    ) -> None:
        self._runs = runs
        self._requests = requests
        self._executor = executor
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._started: list[tuple[Run, LiveRule]] = []
        journal.before_commit.insert(0, self._run_all)

    def accept(self, run: Run, live: LiveRule) -> bool:
        is_plain = run.attempts == 1 and not (run.revision or run.clearing or run.reply_to)
        if not (is_plain and run.input and len(run.events) == 1):
            return False
        if live.policy.guards.batch or live.definition.rule.worker or not can_run_inline(live.plan):
            return False
        if not self._started:  # The next commit may be far off, and the run holds a slot.
            self._loop.call_soon(self._run_all)
        self._started.append((run, live))
        return True

    def _run_all(self) -> None:
        if not self._started:
            return
        succeeded: list[tuple[Run, InlineHost]] = []
        deadline = time.monotonic() + _MAX_TIME_AT_ONCE
        for run, live in self._started:  # The end of one run may start, and append, the next.
            if run.stage is not Stage.RUNNING:
                continue
            host, began = InlineHost(), time.monotonic()
            if began < deadline and self._run(run, live, host, began):
                succeeded.append((run, host))
            else:
                self._runs.begin_attempt(run, live)
        self._started.clear()
        self._journal.when_stored(partial(_write_logs, succeeded))

    def _run(self, run: Run, live: LiveRule, host: InlineHost, began: float) -> bool:
        assert run.input
        request = self._requests.from_input(run, live.plan, run.input)
        if not (outcome := self._executor.execute_inline(request, host)):
            return False
        runs = self._runs
        for step in host.steps:
            runs.add_step(run, step)
        runs.add_work_time(run, time.monotonic() - began)
        runs.save_outcome(run, outcome, resumable=False)
        runs.succeed(run, clock.now())
        return True


def _write_logs(succeeded: list[tuple[Run, InlineHost]]) -> None:
    """It follows the commit, so that the log never tells of a run whose delivery was refused."""
    for run, host in succeeded:
        if not run.erased:
            for callback in host.when_stored:
                callback()
            log_end(run)
