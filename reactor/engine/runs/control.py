"""What a person can do to a run."""

import time

import anyio

from executor.guards.ledger import Spend
from executor.guards.policy import Reason, Stage
from reactor.engine.runs.attempt_host import Stop
from reactor.engine.runs.manager import Core
from reactor.engine.runs.run import Run
from reactor.engine.runs.runner import Runner
from reactor.store.records import RunRecord, Status
from reactor_core.errors import Conflict, Overloaded
from reactor_core.trace import Step, StepKind


class Control:
    def __init__(self, core: Core, runner: Runner) -> None:
        self._core = core
        self._runner = runner
        self.retrying = anyio.Lock()
        """Held from reading a record to `retry`, or a second retry could repeat a run that has succeeded."""

    def approve(self, run: Run) -> None:
        now = self._require_question(run)
        self._core.recorder.step(run, Step(now, StepKind.APPROVAL, "approved by the owner", True))
        if (host := self._runner.attempts.get(run)) and host.answer:
            self._core.recorder.move(run, Status.RUNNING)
            host.answer.set()
        else:
            self._core.recorder.move(run, Status.QUEUED)
            self._core.dispatcher.approve(run, now)
            self._core.dispatcher.pump(now)

    def reject(self, run: Run, why: str) -> None:
        now = self._require_question(run)
        message = f"rejected by the owner: {why}" if why else "rejected by the owner"
        self._core.recorder.step(run, Step(now, StepKind.APPROVAL, message, False))
        self._runner.stop(run, Stop(message, Reason.REJECTED), now)

    def retry(self, record: RunRecord) -> Run:
        """Sends a stopped run through the guards again, with its event and the rule as it is now."""
        core, now = self._core, time.time()
        if record.number in core.recorder.open or record.status is Status.SUCCEEDED:
            raise Conflict("only a failed, blocked or cancelled run can be retried")
        if core.dispatcher.gates[record.rule].policy is None:
            raise Conflict(f'its rule "{record.rule}" is not being served')
        if problem := core.dispatcher.backlog_problem(record.rule):
            raise Overloaded(problem)
        run = Run.of(record)
        core.recorder.add(run)
        run.earlier_attempts, run.earlier_tokens, run.earlier_cost = run.attempts, record.tokens, record.cost
        run.spend, run.stage, run.revision, run.depth = Spend(), Stage.WAITING, "", 0
        run.reason = run.failure = run.finished = run.asks = None
        run.summary = run.message = ""
        run.recurs = run.approved = run.resumes = run.parked = False
        run.manual = run.insists = run.afresh = True
        core.recorder.move(run, Status.QUEUED)
        core.recorder.step(run, Step(now, StepKind.RETRY, "retried by hand"))
        core.dispatcher.submit(run, now)
        core.dispatcher.pump(now)
        return run

    def _require_question(self, run: Run) -> float:
        now = time.time()
        if run.status is not Status.AWAITING_APPROVAL:
            raise Conflict(f"{run.id} is {run.status}, and waits for no approval")
        if now >= run.due:
            raise Conflict(f"the approval of {run.id} has expired; retry the run to be asked again")
        return now
