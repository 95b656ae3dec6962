"""Runs attempts, here or on a worker, and tells the `RunManager` how each one ended."""

import time
from collections.abc import Callable
from dataclasses import replace
from traceback import format_exc
from typing import Protocol

import anyio
import structlog
from anyio.abc import TaskGroup

from executor.attempt.executor import Executor
from executor.guards.policy import Reason, Stage
from executor.outcome import Ending, FailureInfo, Outcome
from executor.spec.request import RunRequest
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.attempt_host import AttemptHost, HostServices, Interrupted, Postponed
from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.inline_runner import InlineRunner
from reactor.engine.runs.request_builder import RequestBuilder
from reactor.engine.runs.run import NO_PROGRESS, Run
from reactor.engine.tasks import TaskPool
from reactor_core import clock
from reactor_core.errors import FailureClass, ReactorError

log = structlog.get_logger()

_BLOCKS = {Ending.PREFLIGHT: Reason.PREFLIGHT, Ending.BUDGET: Reason.BUDGET}
_STOP_TIMEOUT = 5.0
_INTERRUPTED = "the daemon stopped during this attempt"
_MAX_POSTPONEMENT = 3600
_MAX_BACKOFF = 600.0
_NO_TEMPORAL = (
    "the rule has a `worker`, and the daemon has no Temporal server to reach one through; "
    "set REACTOR_TEMPORAL=host:port, or remove `worker` to run it here"
)


class RemoteExecutor(Protocol):
    """Runs attempts on other machines."""

    def accept(self, run: Run, queue: str | None) -> bool:
        """Whether it takes the attempt that starts. It always takes one that is already on a worker."""

    def carries(self, run: Run) -> bool:
        """Whether the run's attempt goes on when the daemon stops."""

    async def execute(self, request: RunRequest, host: AttemptHost) -> Outcome:
        """Raises `Interrupted` or `Postponed`. It ends a postponement itself, when the run can go on."""

    async def run(self) -> None:
        """Its background task, started once the stored runs are restored."""


class Runner:
    """The attempts that are under way."""

    def __init__(
        self,
        services: HostServices,
        requests: RequestBuilder,
        executor: Executor,
        remote: RemoteExecutor | None,
        tasks: TaskGroup,
    ) -> None:
        self.attempts: dict[Run, AttemptHost] = {}
        self._services = services
        self._runs = services.runs
        self._requests = requests
        self._executor = executor
        self._remote = remote
        self._pool = TaskPool(tasks, self._attempt)
        self._inline = InlineRunner(services.runs, requests, executor, services.journal)
        self._runs.set_runner(self)

    def begin_inline(self, run: Run, live: LiveRule) -> bool:
        return self._inline.accept(run, live)

    def begin(self, run: Run, live: LiveRule) -> None:
        host = self.attempts[run] = AttemptHost(run, live.policy, self._services)
        queue = live.definition.rule.worker
        host.remote = self._remote.accept(run, queue) if self._remote else queue is not None
        self._pool.submit(host)

    def interrupt(self, run: Run, stop: Stop) -> bool:
        if host := self.attempts.get(run):
            host.interrupt(stop)
        return host is not None

    def release(self, run: Run) -> None:
        self.attempts[run].release()

    def when_stored(self, callback: Callable[[float], None]) -> None:
        self._services.journal.when_stored(lambda: callback(clock.now()))

    async def drain(self, timeout: float) -> None:
        """Starts nothing more, and gives the running attempts some time to finish."""
        self._runs.suspend()
        for host in self.attempts.values():
            if host.remote:  # It goes on where it is.
                host.interrupt(None)
        with anyio.move_on_after(timeout):
            await self._wait_until_idle()
        self.interrupt_all()
        with anyio.move_on_after(_STOP_TIMEOUT):
            await self._wait_until_idle()

    def interrupt_all(self) -> None:
        for host in self.attempts.values():
            host.interrupt(None)

    async def wait_until_stopped(self, run: Run) -> None:
        """Waits for an attempt that was told to stop."""
        with anyio.move_on_after(_STOP_TIMEOUT):
            while run in self.attempts:
                await anyio.sleep(0.005)

    async def recover(self, run: Run, why: str = _INTERRUPTED) -> None:
        """Decides what becomes of a run whose attempt ended with the daemon, or with its worker."""
        runs, now = self._runs, clock.now()
        queue = runs.queues[run.rule]
        if self._remote and self._remote.carries(run):
            # A pause lets a running run finish.
            runs.postpone(run, "", now, now, despite_pause=queue.paused)
            return
        runs.close_question(run)
        try:
            request = await self._requests.build(run)
        except ReactorError as error:
            self._fail(run, FailureClass.REPAIRABLE, str(error), now)
            return
        checkpoint = request.checkpoint
        if checkpoint.problem:
            self._fail(run, checkpoint.problem.failure, checkpoint.problem.message, now)
        elif checkpoint.has_conversation:  # Nothing is done twice, so this uses up no retry.
            runs.postpone(run, f"{why}; the agent goes on from where it was", now, now)
        elif not request.last_attempt:
            # Whoever approved it did not approve doing part of it twice.
            runs.retry_later(run, why, now, now, ask_again=not queue.policy or queue.policy.needs_approval)
        elif request.plan.work.on_failure and not run.clearing:
            problem = FailureInfo(FailureClass.TRANSIENT, why)
            runs.save_checkpoint(run, replace(checkpoint, problem=problem, agent=None))
            runs.postpone(run, "", now, now)
        else:
            self._fail(run, FailureClass.TRANSIENT, why, now)

    async def _wait_until_idle(self) -> None:
        while self.attempts:
            await anyio.sleep(0.01)

    async def _attempt(self, host: AttemptHost) -> None:
        run, began = host.run, time.monotonic()
        result: Outcome | Postponed | Interrupted | None = None
        try:
            with host.scope:
                await host.stored()
                if run.stage is Stage.RUNNING:
                    result = await self._execute(host)
            host.close()
            self._runs.add_work_time(run, time.monotonic() - began)
            if run.stage is Stage.DONE:  # Its delivery could not be stored.
                return
            if host.stop is None and isinstance(result, Interrupted | None):
                if host.remote:  # What it reported last may not be on disk yet.
                    await host.stored()
                await self.recover(run, str(result or _INTERRUPTED))
        finally:
            del self.attempts[run]
        now = clock.now()
        if isinstance(result, Outcome):
            self._report(host, result, now)
        elif isinstance(result, Postponed):
            self._runs.postpone(run, str(result), now + _MAX_POSTPONEMENT, now)
        if host.stop and run.number in self._runs.open:
            self._runs.stop(run, host.stop, now)

    async def _execute(self, host: AttemptHost) -> Outcome | Postponed | Interrupted:
        run = host.run
        try:
            request = await self._requests.build(run)
            if run.input is None:
                self._runs.note_loaded(run, request)
            if (
                run.retries
                and not request.last_attempt
                and not self._runs.ledger.has_runs_left(host.policy, clock.now())
            ):
                request = replace(request, last_attempt=True)
            host.retry_delay = (
                None if request.last_attempt else _backoff(request.plan.work.retry_delay, run.retries)
            )
            if not host.remote:
                if run.asks:
                    self._runs.close_question(run)
                return await self._executor.execute(request, host)
            if self._remote is None:
                return Outcome(Ending.PREFLIGHT, NO_PROGRESS, message=_NO_TEMPORAL)
            return await self._remote.execute(request, host)
        except (Postponed, Interrupted) as unfinished:
            return unfinished
        except Exception as error:
            if not isinstance(error, ReactorError):
                log.error("run.crashed", rule=run.rule, run=run.id, exception=format_exc())
            return Outcome(Ending.FAILED, NO_PROGRESS, message=str(error), failure=FailureClass.REPAIRABLE)

    def _report(self, host: AttemptHost, outcome: Outcome, now: float) -> None:
        run, runs, ending = host.run, self._runs, outcome.ending
        runs.save_outcome(run, outcome, resumable=ending is not Ending.SUCCEEDED)
        if ending is Ending.SUCCEEDED:
            runs.succeed(run, now)
            self._requests.remember_result(run)
        elif ending is Ending.HANDED_OFF:
            self._services.outbox.hold(run, now)
        elif ending is Ending.AWAITING_APPROVAL:
            runs.ask_to_continue(run, outcome.asks, now)
        elif ending in _BLOCKS:
            if ending is Ending.BUDGET and runs.defer_for_budget(run, outcome.message, now):
                return
            did_work = run.continues_attempt or run.spend.tokens or outcome.checkpoint.has_records
            runs.block(run, _BLOCKS[ending], outcome.message, now, refund=not did_work)
        elif outcome.failure is not FailureClass.TRANSIENT:
            self._fail(run, outcome.failure or FailureClass.REPAIRABLE, outcome.message, now)
        else:
            runs.note_transient_failure(run, outcome.retry_after, now)
            if host.retry_delay is None or outcome.checkpoint.problem:
                self._fail(run, outcome.failure, outcome.message, now)
            else:
                runs.retry_later(
                    run, outcome.message, now + max(host.retry_delay, outcome.retry_after or 0), now
                )

    def _fail(self, run: Run, failure: FailureClass, message: str, now: float) -> None:
        self._runs.fail(run, failure, message, now)
        self._requests.remember_result(run)


def _backoff(retry_delay: float, retries: int) -> float:
    """The wait before the next attempt. It doubles with each retry, unless `retry_delay` is long already."""
    return max(retry_delay, min(retry_delay * (1 << min(retries, 32)), _MAX_BACKOFF))
