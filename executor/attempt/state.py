"""Runs lists of actions, each at most once, and keeps what they have said so far."""

import time
from collections.abc import Sequence

from pydantic_core import to_jsonable_python

from executor.actions.base import Action, Result
from executor.agents.options import ModelDefaults
from executor.attempt.checkpoints import KEPT_OUTPUT, NOT_KEPT, Progress
from executor.attempt.tracer import Tracer
from executor.context import Context, scope_of
from executor.errors import CRASHES, ActionFailed, Halt, failure_of
from executor.host import Host
from executor.outcome import FailureInfo
from executor.spec.compiled_plan import CompiledPlan, require_within_limits
from executor.spec.request import RunRequest
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.templates import Scope
from reactor_core.trace import StepKind


class _OutputNotKept(dict[str, Json]):
    def get(self, _key: str, _default: Json = None) -> Json:
        raise Repairable(
            "the run resumed after an action whose output was not stored, since it held a secret or passed "
            f"{KEPT_OUTPUT // 1024} KiB; start a new run, and pass such data in a file"
        )


def step_of(result: Result) -> dict[str, Json]:
    """An item of the `steps` variable."""
    return _OutputNotKept(output=None) if result.output is NOT_KEPT else {"output": result.output}


def _joined(earlier: Result, later: Result) -> Result:
    summary = earlier.summary if later.summary is None else later.summary
    return Result(later.output, later.note, summary, earlier.quiet if later.quiet is None else later.quiet)


class AttemptState:
    def __init__(self, request: RunRequest, outline: CompiledPlan, models: ModelDefaults, host: Host) -> None:
        environment = outline.services.environment
        self.request = request
        self.outline = outline
        self.models = models
        self.host = host
        self.tracer = Tracer(host, environment)
        self.progress = Progress(request.checkpoint, time.time(), host, environment)
        self.key = request.key or request.run_id
        if self.progress.round > 1:
            self.key += f"-{self.progress.round}"
        self.steps: list[dict[str, Json]] = []
        self.run: dict[str, Json] = {
            "id": request.run_id,
            "status": "running",
            "summary": "",
            "error": None,
            "failure": None,
            "attempt": request.attempt,
        }
        self.scope = scope_of(request, outline)
        self.scope["run"] = self.run
        self.scope["steps"] = self.steps
        self.quiet = False
        self.asked_model = False
        self._summary_is_stated = False
        self._count = 0

    def context(self, position: str, scope: Scope | None = None) -> Context:
        key = f"{self.key}-{position}"
        return Context(self.request, self.outline, scope or self.scope, key, position, self)

    async def perform(self, actions: Sequence[Action], place: str, scope: Scope) -> Result:
        """Appends to the scope's `steps`. Returns the last output, with the last word on the summary."""
        whole = Result()
        for index, action in enumerate(actions):
            position = f"{place}.{index}"
            digest = self.outline.digest(action)
            result = self.progress.recall(position, digest) or await self._do(action, position, digest, scope)
            scope["steps"].append(step_of(result))
            self.take(result, position)
            whole = result if index == 0 else _joined(whole, result)
        return whole

    def take(self, result: Result, position: str) -> None:
        """Until something states a summary, the last action's note stands in for one."""
        if result.quiet is not None:
            self.quiet = result.quiet
        if result.summary is None:
            if not self._summary_is_stated and position.startswith(("actions", "on_clear")):
                self.run["summary"] = result.note
        elif not self._goal_is_answered:
            self.run["summary"] = result.summary
            self._summary_is_stated = True

    @property
    def _goal_is_answered(self) -> bool:
        """The agent's answer stays the summary, whatever a follow-up says."""
        return self.outline.follows_agent and not self.request.clearing and bool(self.run["summary"])

    def fit_to_keep(self, result: Result) -> Result:
        summary = result.summary and self.tracer.summary(result.summary)
        return Result(result.output, self.tracer.message(result.note), summary, result.quiet)

    async def _do(self, action: Action, position: str, digest: str, scope: Scope) -> Result:
        if self.quiet and action.is_report():
            text = f"{action.kind}: skipped, since the agent had nothing to report"
            self.tracer.step(StepKind.ACTION, text, None, {"position": position})
            return Result()
        if self.progress.unsaved:
            await self.progress.save()
        self.progress.begin(position)
        self._count += 1
        began = time.monotonic()
        try:
            require_within_limits(position.count(".") - 1, self._count)
            given = await action.run(self.context(position, scope))
            if not isinstance(given, Result):
                given = Result(to_jsonable_python(given, fallback=str), "done")
        except (Halt, ActionFailed):
            raise
        except CRASHES as error:
            raise self._traced(action, position, failure_of(error), time.monotonic() - began) from error
        result = self.fit_to_keep(given)
        if not self.progress.recall(position, digest):  # a turn of a session has saved itself
            self.progress.finish(position, digest, result)
        data = {"position": position, "elapsed": round(time.monotonic() - began, 4)}
        if given.details:
            data |= self.tracer.details(given.details)
        self.tracer.step(StepKind.ACTION, f"{action.kind}: {result.note}", True, data)
        return result

    def _traced(self, action: Action, position: str, problem: FailureInfo, elapsed: float) -> ActionFailed:
        message = self.tracer.message(problem.message)
        data = {"position": position, "elapsed": round(elapsed, 4), "failure": problem.failure.value}
        self.tracer.step(StepKind.ACTION, f"{action.kind}: {message}", False, data | {"output": message})
        return ActionFailed(FailureInfo(problem.failure, f"{position} ({action.kind}): {message}"))
