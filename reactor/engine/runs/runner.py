"""Runs attempts, and turns each outcome into the run's next state."""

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
from reactor.engine.runs.attempt_host import AttemptHost, Interrupted, Postponed, Stop, Surroundings
from reactor.engine.runs.request_builder import RequestBuilder
from reactor.engine.runs.run import NO_PROGRESS, Run
from reactor.engine.tasks import TaskPool
from reactor.store.records import Status
from reactor_core.errors import FailureClass, ReactorError
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()
_BLOCKS = {Ending.PREFLIGHT: Reason.PREFLIGHT, Ending.BUDGET: Reason.BUDGET}
_STOP_PATIENCE = 5.0
_INTERRUPTED = "the daemon stopped during this attempt"
_LONGEST_POSTPONEMENT = 3600
_NO_TEMPORAL = (
    "the rule has a `worker`, and the daemon has no Temporal server to reach one through; "
    "set REACTOR_TEMPORAL=host:port, or remove `worker` to run it here"
)


class Remote(Protocol):
    """Whoever has attempts done on other machines."""

    def accept(self, run: Run, queue: str | None) -> bool:
        """Whether the attempt that starts is its to do. One that is already away is, whatever the queue."""

    def carries(self, run: Run) -> bool:
        """Whether the run's attempt outlives the daemon."""

    async def execute(self, request: RunRequest, host: AttemptHost) -> Outcome:
        """Raises `Interrupted`, or `Postponed`: it then ends the run's rest when the time has come."""

    async def run(self) -> None:
        """Its own task, started once the stored runs are restored."""


class Runner:
    def __init__(
        self,
        around: Surroundings,
        requests: RequestBuilder,
        executor: Executor,
        remote: Remote | None,
        tasks: TaskGroup,
    ) -> None:
        self.attempts: dict[Run, AttemptHost] = {}
        self._around = around
        self._core = around.core
        self._requests = requests
        self._executor = executor
        self._remote = remote
        self._crew = TaskPool(tasks, self._attempt)

    def begin(self, run: Run, now: float) -> None:
        live = self._core.rules[run.rule]
        host = self.attempts[run] = AttemptHost(run, live.policy, self._around)
        queue = live.definition.rule.worker
        host.remote = self._remote.accept(run, queue) if self._remote else queue is not None
        self._crew.give(host)

    def cancel(self, run: Run, why: str, now: float) -> None:
        self.stop(run, Stop(why), now)

    def once_stored(self, step: Callable[[float], None]) -> None:
        def take_step() -> None:
            step(now := time.time())
            self._core.dispatcher.pump(now)

        self._around.journal.when_stored(take_step)

    def stop(self, run: Run, stop: Stop, now: float) -> None:
        """Ends an unfinished run. One that is at work ends once its processes have."""
        if host := self.attempts.get(run):
            host.interrupt(stop)
        elif stop.reason:
            self._core.dispatcher.block(run, stop.reason, stop.message, now)
            self._core.dispatcher.pump(now)
        else:
            run.message = stop.message
            self._core.conclude(run, Status.CANCELLED, now)

    async def drain(self, patience: float) -> None:
        """Starts nothing more, and gives what is running some time to finish."""
        self._core.dispatcher.draining = True
        for host in self.attempts.values():
            if host.remote:  # It goes on where it is.
                host.interrupt(None)
        with anyio.move_on_after(patience):
            await self._idle()
        self.interrupt_all()
        with anyio.move_on_after(_STOP_PATIENCE):
            await self._idle()

    def interrupt_all(self) -> None:
        for host in self.attempts.values():
            host.interrupt(None)

    async def settled(self, run: Run) -> None:
        """Waits for an attempt that was told to stop."""
        with anyio.move_on_after(_STOP_PATIENCE):
            while run in self.attempts:
                await anyio.sleep(0.005)

    async def recover(self, run: Run, why: str = _INTERRUPTED) -> None:
        """Decides what becomes of a run whose attempt ended with the daemon, or with its worker."""
        recorder, dispatcher, now = self._core.recorder, self._core.dispatcher, time.time()
        if self._remote and self._remote.carries(run):
            # A pause lets a running run finish.
            run.manual = run.manual or dispatcher.gates[run.rule].paused
            self._postpone(run, "", now)
            return
        run.asks, run.parked = None, False
        try:
            request = await self._requests.build(run)
        except ReactorError as error:
            self._fail(run, FailureClass.REPAIRABLE, str(error), now)
            return
        checkpoint, policy = request.checkpoint, dispatcher.gates[run.rule].policy
        if checkpoint.problem:
            self._fail(run, checkpoint.problem.failure, checkpoint.problem.message, now)
        elif not request.last_attempt:
            self._rest(run, why, now, now)
            # Whoever approved it did not approve doing part of it twice.
            if run.approved and (policy is None or policy.needs_approval):
                run.approved = False
        elif request.plan.work.on_failure and not run.clearing:
            failed = replace(checkpoint, problem=FailureInfo(FailureClass.TRANSIENT, why), agent=None)
            recorder.keep_part(run, "checkpoint", failed)
            run.cargo, run.parked, run.afresh = None, True, False
            recorder.move(run, Status.QUEUED)
            dispatcher.rest(run, now)
        else:
            self._fail(run, FailureClass.TRANSIENT, why, now)

    async def _idle(self) -> None:
        while self.attempts:
            await anyio.sleep(0.01)

    async def _attempt(self, host: AttemptHost) -> None:
        run = host.run
        result: Outcome | Postponed | Interrupted | None = None
        try:
            with host.scope:
                await host.stored()
                if run.stage is Stage.RUNNING:
                    result = await self._execute(host)
            host.close()
            if run.stage is Stage.DONE:  # Its delivery could not be stored.
                return
            if host.stop is None and isinstance(result, Interrupted | None):
                if host.remote:  # What it reported last may not be on disk yet.
                    await host.stored()
                await self.recover(run, str(result or _INTERRUPTED))
        finally:
            del self.attempts[run]
        now = time.time()
        if isinstance(result, Outcome):
            self._conclude(host, result, now)
        elif isinstance(result, Postponed):
            self._postpone(run, str(result), now + _LONGEST_POSTPONEMENT)
            self._core.dispatcher.pump(now)
        if host.stop and run.number in self._core.recorder.open:
            self.stop(run, host.stop, now)

    async def _execute(self, host: AttemptHost) -> Outcome | Postponed | Interrupted:
        run = host.run
        try:
            request = await self._requests.build(run)
            if not request.last_attempt and not self._core.ledger.has_runs_left(host.policy, time.time()):
                request = replace(request, last_attempt=True)
            host.may_retry = not request.last_attempt
            if not host.remote:
                run.asks = None
                return await self._executor.execute(request, host)
            if self._remote is None:
                return Outcome(Ending.PREFLIGHT, NO_PROGRESS, message=_NO_TEMPORAL)
            return await self._remote.execute(request, host)
        except (Postponed, Interrupted) as turn:
            return turn
        except Exception as error:
            if not isinstance(error, ReactorError):
                log.error("run.crashed", rule=run.rule, run=run.id, exception=format_exc())
            return Outcome(Ending.FAILED, NO_PROGRESS, message=str(error), failure=FailureClass.REPAIRABLE)

    def _conclude(self, host: AttemptHost, outcome: Outcome, now: float) -> None:
        run, core, ending = host.run, self._core, outcome.ending
        counted, run.parked = not run.parked, False
        run.summary, run.quiet = outcome.summary, outcome.quiet
        if ending is Ending.SUCCEEDED:
            run.message = ""
            self._end(run, Status.SUCCEEDED, now)
            return
        if outcome.checkpoint is not NO_PROGRESS:
            host.keep(outcome.checkpoint)
        if ending is Ending.PARKED and not outcome.asks:
            self._around.outbox.hold(run, now)
        elif ending is Ending.PARKED and core.dispatcher.gates[run.rule].policy:
            run.asks, run.parked, run.resumes = list(outcome.asks), True, True
            core.dispatcher.ask(run, now)
        elif ending is Ending.PARKED:
            core.dispatcher.block(run, Reason.PREFLIGHT, "its rule is no longer served", now)
        elif ending in _BLOCKS:
            if counted and not run.spend.tokens and not outcome.checkpoint.finished.keys() - {"round"}:
                core.dispatcher.refund(run, run.attempt_started)
            core.dispatcher.block(run, _BLOCKS[ending], outcome.message, now)
        elif outcome.failure is FailureClass.TRANSIENT and host.may_retry and not outcome.checkpoint.problem:
            assert run.plan is not None
            self._rest(run, outcome.message, now, now + run.plan.work.retry_delay)
        else:
            self._fail(run, outcome.failure or FailureClass.REPAIRABLE, outcome.message, now)
        core.dispatcher.pump(now)

    def _postpone(self, run: Run, why: str, until: float) -> None:
        """Frees the run's slot. When it goes on, that is the same attempt."""
        run.message, run.parked = why, True
        self._core.recorder.move(run, Status.QUEUED)
        if why:
            self._core.recorder.step(run, Step(time.time(), StepKind.GUARD, why))
        self._core.dispatcher.rest(run, until)

    def _rest(self, run: Run, message: str, now: float, until: float) -> None:
        run.message = message
        self._core.recorder.move(run, Status.QUEUED)
        self._core.recorder.step(
            run, Step(now, StepKind.RETRY, f"transient, so it is tried again: {message}")
        )
        self._core.dispatcher.rest(run, until)
        log.warning("run.retrying", rule=run.rule, run=run.id, message=message)

    def _fail(self, run: Run, failure: FailureClass, message: str, now: float) -> None:
        run.failure, run.message = failure.value, message
        self._end(run, Status.FAILED, now)

    def _end(self, run: Run, status: Status, now: float) -> None:
        self._core.conclude(run, status, now)
        if run.plan and run.plan.work.goal is not None and not run.clearing:
            self._requests.remember_outcome(run)
