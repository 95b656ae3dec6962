"""One attempt at a run: preflight, the work, its checks, and what follows them."""

from contextlib import suppress

from executor.agents.options import ModelDefaults
from executor.attempt.checkpoints import FailureContext
from executor.attempt.preflight import Preflight
from executor.attempt.preview import preview
from executor.attempt.state import AttemptState, step_of
from executor.attempt.turn import pursue
from executor.attempt.verification import Verification
from executor.errors import CRASHES, ActionFailed, ChecksFailed, Halt, failure_of
from executor.host import Host
from executor.outcome import Checkpoint, Ending, FailureInfo, Outcome
from executor.spec.compiled_plan import CompiledPlan
from executor.spec.request import Plan, RunRequest
from reactor_core.errors import FailureClass
from reactor_core.event import Json
from reactor_core.services import Services
from reactor_core.trace import StepKind

_MOST_OUTLINES = 20_000


class Executor:
    def __init__(self, services: Services, models: ModelDefaults) -> None:
        self._services = services
        self._models = models
        self._outlines: dict[str, CompiledPlan] = {}

    async def execute(self, request: RunRequest, host: Host) -> Outcome:
        """Raises nothing but cancellation. Whether to try again is the caller's decision."""
        performance = AttemptState(request, self._outline(request.plan), self._models, host)
        try:
            return await _Attempt(performance).run()
        except Halt as halt:
            message = performance.tracer.message(str(halt))
            progress = performance.progress
            checkpoint = progress.checkpoint() if halt.continues else progress.for_manual_retry()
            return Outcome(halt.ending, checkpoint, performance.run["summary"], message, asks=halt.asks)

    async def preflight(self, plan: Plan) -> list[str]:
        """All that stands in the way of any part of the plan."""
        outline = self._outline(plan)
        try:
            problems = await Preflight(outline, self._models).problems(outline.all_needs(), requires=True)
        except CRASHES as error:
            problems = [failure_of(error).message]
        return list(self._services.environment.redact(problems))

    def starts_agent(self, plan: Plan) -> bool:
        return self._outline(plan).starts_agent

    def preview(self, request: RunRequest) -> list[dict[str, Json]]:
        return preview(request, self._outline(request.plan))

    def _outline(self, plan: Plan) -> CompiledPlan:
        outline = self._outlines.get(plan.rule)
        if outline is None or outline.plan is not plan:
            if len(self._outlines) >= _MOST_OUTLINES:  # removed rules are never reported here
                self._outlines.clear()
            outline = self._outlines[plan.rule] = CompiledPlan(plan, self._services)
        return outline


class _Attempt:
    __slots__ = ("_performance", "_progress", "_request", "_work")

    def __init__(self, performance: AttemptState) -> None:
        self._performance = performance
        self._progress = performance.progress
        self._request = performance.request
        self._work = performance.request.plan.work

    async def run(self) -> Outcome:
        performance, progress = self._performance, self._progress
        if progress.problem is not None:
            return await self._resume_failure(progress.problem)
        try:
            await self._preflight()
            if self._request.clearing:
                await performance.perform(self._work.on_clear, "on_clear", performance.scope)
            else:
                await self._do_work()
        except Halt:
            raise
        except CRASHES as error:
            return await self._fail(failure_of(error), failed_check=isinstance(error, ChecksFailed))
        summary = performance.run["summary"]
        return Outcome(Ending.SUCCEEDED, progress.after_success(), summary, quiet=performance.quiet)

    async def _preflight(self) -> None:
        performance, outline = self._performance, self._performance.outline
        clearing = self._request.clearing
        needs = outline.needs_to_clear if clearing else outline.needs_to_run
        requires = not clearing and bool(self._work.requires.model_fields_set)
        if not (needs.workspace or needs.env or requires):
            return
        # Work that has begun may have used up the files that it required.
        files = not self._progress.has_work
        if problems := await Preflight(outline, performance.models).problems(
            needs, requires=requires, files=files
        ):
            for problem in problems:
                performance.tracer.step(StepKind.PREFLIGHT, problem, False, {})
            raise Halt(Ending.PREFLIGHT, "; ".join(problems))
        if needs.sandbox or requires:
            performance.tracer.step(StepKind.PREFLIGHT, "all that the work needs is in place", True, {})

    async def _do_work(self) -> None:
        performance, work = self._performance, self._work
        verification = Verification(performance) if work.verify else None
        if verification:
            await verification.prepare()
        if work.goal is None:
            await performance.perform(work.actions, "actions", performance.scope)
        else:
            await pursue(work.goal, performance, verification)
        if verification:
            await verification.require()
        if work.on_success:
            performance.run["status"] = "succeeded"
            await performance.perform(work.on_success, "on_success", performance.scope)

    async def _fail(self, found: FailureInfo, *, failed_check: bool) -> Outcome:
        performance, request = self._performance, self._request
        problem = FailureInfo(found.failure, performance.tracer.message(found.message))
        setback = FailureContext(
            f"{request.run_id}-{request.attempt}", performance.run["summary"], failed_check
        )
        final = request.last_attempt or problem.failure is not FailureClass.TRANSIENT
        if not final:
            return self._failed(problem, self._progress.checkpoint())
        return await self._fail_for_good(problem, setback)

    async def _resume_failure(self, problem: FailureInfo) -> Outcome:
        performance = self._performance
        for place, actions in (("actions", self._work.actions), ("on_success", self._work.on_success)):
            for index, action in enumerate(actions):
                if result := self._progress.recall(f"{place}.{index}", performance.outline.digest(action)):
                    performance.steps.append(step_of(result))
        setback = self._progress.setback or FailureContext(self._request.run_id, "", failed_check=False)
        performance.run["summary"] = setback.summary
        return await self._fail_for_good(problem, setback)

    async def _fail_for_good(self, problem: FailureInfo, setback: FailureContext) -> Outcome:
        progress = self._progress
        if self._work.on_failure and not self._request.clearing:
            progress.fail(problem, setback)
            await self._follow_failure(problem, setback)
        return self._failed(
            problem, progress.next_round() if setback.failed_check else progress.for_manual_retry()
        )

    async def _follow_failure(self, problem: FailureInfo, setback: FailureContext) -> None:
        """Whatever goes wrong here is traced, and the run still reports its first failure."""
        performance = self._performance
        performance.key, performance.quiet = setback.key, False
        performance.run.update(status="failed", error=problem.message, failure=problem.failure.value)
        try:
            await self._progress.save()
            with suppress(ActionFailed):
                await performance.perform(self._work.on_failure, "on_failure", performance.scope)
        except CRASHES as error:
            if isinstance(error, Halt) and error.continues:
                raise
            performance.tracer.step(StepKind.ACTION, f"on_failure: {failure_of(error).message}", False, {})

    def _failed(self, problem: FailureInfo, checkpoint: Checkpoint) -> Outcome:
        return Outcome(
            Ending.FAILED, checkpoint, self._performance.run["summary"], problem.message, problem.failure
        )
