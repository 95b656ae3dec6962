"""Runs attempts, and turns each outcome into the run's next state."""

import time
from dataclasses import replace

import anyio
import structlog
from anyio.abc import TaskGroup

from executor.attempt import Executor
from executor.guards.policy import Reason, Stage
from executor.request import Ending, Outcome, Problem
from reactor.engine.host import AttemptHost, Stop, Surroundings
from reactor.engine.requests import Requests
from reactor.engine.run import NO_PROGRESS, Run
from reactor.store.records import Status
from reactor_core.errors import FailureClass, ReactorError
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()
_BLOCKS = {Ending.PREFLIGHT: Reason.PREFLIGHT, Ending.BUDGET: Reason.BUDGET}
_STOP_PATIENCE = 5.0
_INTERRUPTED = "the daemon stopped during this attempt"


class Runner:
    def __init__(
        self, around: Surroundings, requests: Requests, executor: Executor, tasks: TaskGroup
    ) -> None:
        self.attempts: dict[Run, AttemptHost] = {}
        self._around = around
        self._core = around.core
        self._requests = requests
        self._executor = executor
        self._tasks = tasks

    def begin(self, run: Run, now: float) -> None:
        host = self.attempts[run] = AttemptHost(run, self._core.rules[run.rule].policy, self._around)
        self._tasks.start_soon(self._attempt, host, name="attempt")

    def cancel(self, run: Run, why: str, now: float) -> None:
        self.stop(run, Stop(why), now)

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

    async def recover(self, run: Run) -> None:
        """Decides what becomes of a run whose attempt ended with the daemon."""
        recorder, dispatcher, now = self._core.recorder, self._core.dispatcher, time.time()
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
            self._rest(run, _INTERRUPTED, now, now)
            # Whoever approved it did not approve doing part of it twice.
            if run.approved and (policy is None or policy.needs_approval):
                run.approved = False
        elif request.plan.work.on_failure and not run.clearing:
            failed = replace(checkpoint, problem=Problem(FailureClass.TRANSIENT, _INTERRUPTED), agent=None)
            recorder.keep_part(run, "checkpoint", failed)
            run.cargo, run.parked, run.afresh = None, True, False
            recorder.move(run, Status.QUEUED)
            dispatcher.rest(run, now)
        else:
            self._fail(run, FailureClass.TRANSIENT, _INTERRUPTED, now)

    async def _idle(self) -> None:
        while self.attempts:
            await anyio.sleep(0.01)

    async def _attempt(self, host: AttemptHost) -> None:
        run, outcome = host.run, None
        try:
            with host.scope:
                await self._around.journal.stored()
                if run.stage is Stage.RUNNING:
                    outcome = await self._execute(host)
            host.close()
            if run.stage is Stage.DONE:  # Its delivery could not be stored.
                return
            if outcome is None and host.stop is None:
                await self.recover(run)
                return
        finally:
            del self.attempts[run]
        now = time.time()
        if outcome is not None:
            self._conclude(host, outcome, now)
        if host.stop and run.stage is not Stage.DONE:
            self.stop(run, host.stop, now)

    async def _execute(self, host: AttemptHost) -> Outcome:
        run = host.run
        try:
            request = await self._requests.build(run)
            run.asks = None
            return await self._executor.execute(request, host)
        except Exception as error:
            if not isinstance(error, ReactorError):
                log.exception("run.crashed", rule=run.rule, run=run.id)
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
        elif ending is Ending.PARKED and run.rule in core.rules:
            run.asks, run.parked, run.resumes = list(outcome.asks), True, True
            core.dispatcher.ask(run, now)
        elif ending is Ending.PARKED:
            core.dispatcher.block(run, Reason.PREFLIGHT, "its rule is no longer served", now)
        elif ending in _BLOCKS:
            if counted and not run.spend.tokens and not outcome.checkpoint.finished.keys() - {"round"}:
                core.dispatcher.refund(run, run.attempt_started)
            core.dispatcher.block(run, _BLOCKS[ending], outcome.message, now)
        elif outcome.failure is FailureClass.TRANSIENT and (delay := _retry_delay(run, outcome)) is not None:
            self._rest(run, outcome.message, now, now + delay)
        else:
            self._fail(run, outcome.failure or FailureClass.REPAIRABLE, outcome.message, now)
        core.dispatcher.pump(now)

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


def _retry_delay(run: Run, outcome: Outcome) -> float | None:
    """None if no attempt is left."""
    assert run.plan is not None
    work = run.plan.work
    if outcome.checkpoint.problem or run.attempts - run.earlier_attempts > work.retries:
        return None
    return work.retry_delay
