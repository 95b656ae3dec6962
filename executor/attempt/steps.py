"""Runs lists of actions, each action at most once in a run."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pydantic_core import to_jsonable_python

from executor.actions.base import Action
from executor.actions.prompt import NO_OUTPUT_FROM_OUTSIDE
from executor.actions.when import judge
from executor.attempt.action_approval import require_approval
from executor.attempt.checkpoints import KEPT_OUTPUT, NOT_KEPT
from executor.attempt.preflight import Preflight
from executor.attempt.request_context import RequestContext, owners_workspace
from executor.attempt.state import AttemptState
from executor.attempt.turn import AgentTurn
from executor.errors import (
    CRASHES,
    ActionFailed,
    Halt,
    WorkMustBeRedone,
    failure_of,
    without_stray_cancellation,
)
from executor.host import is_external, running_step
from executor.outcome import Ending, FailureInfo, Result
from executor.output.shape import Shape
from executor.output.uses import template_paths
from executor.refusals import RefusalLog
from executor.spec.compiled_plan import require_within_limits
from reactor_core import clock
from reactor_core.errors import Repairable, Transient, did_you_mean
from reactor_core.event import Json
from reactor_core.network import Network
from reactor_core.processes import Completed, TimedOut
from reactor_core.templates import Scope, render_command
from reactor_core.trace import StepKind

_NOTHING = Result()
_SKIPPED = Result()
"""Stands for an action whose `when` does not hold."""


class StepContext(RequestContext):
    """The context of one action or check of an attempt that is under way."""

    __slots__ = ("_digest", "_position", "_state")

    def __init__(
        self, state: AttemptState, position: str, scope: Scope | None = None, digest: str = ""
    ) -> None:
        key = f"{state.key}-{position}"
        super().__init__(state.request, state.compiled, state.workspace, scope or state.scope, key)
        self._state = state
        self._position = position
        self._digest = digest

    @property
    def started(self) -> float:
        return self._state.progress.started

    def when_stored(self, callback: Callable[[], object]) -> None:
        if self._state.when_stored is None:
            callback()
        else:
            self._state.when_stored.append(callback)

    async def command(
        self,
        run: str | Sequence[str],
        *,
        timeout: float,
        env: Mapping[str, str] = {},
        stdin: bytes = b"",
        network: Network | None = None,
    ) -> Completed:
        argv, values = render_command(run, self.scope)
        environment = {
            **(self.agent_env() if self.place.confined and self.compiled.starts_agent else {}),
            **{name: self.render(value) for name, value in env.items()},
            **values,
            "REACTOR_IDEMPOTENCY_KEY": self.key,
            "REACTOR_DEPTH": str(self.depth),
        }
        sandbox = self.place.command_sandbox()
        if sandbox and network is not None:
            sandbox = replace(sandbox, network=network)
        elif network not in (None, True):
            limit = "a list of hosts" if network else "network: false"
            raise Repairable(f"{limit} needs a sandbox, and this command runs as you; remove the key")
        if sandbox and isinstance(sandbox.network, tuple):
            sandbox = replace(
                sandbox, on_refusal=RefusalLog(self._state.host.step, self.services.environment)
            )
        written = run if isinstance(run, str) else " ".join(run)
        if self.compiled.starts_agent:  # A simple run is spared the commit that this would cost.
            is_check = self._position.startswith("verify")
            text = self._state.tracer.line(written)
            self._state.host.step(
                running_step(clock.now(), StepKind.CHECK if is_check else StepKind.ACTION, text)
            )
        try:
            return await self.services.processes.run(
                argv,
                cwd=self.place.path,
                env=environment,
                stdin=stdin,
                timeout=timeout,
                sandbox=sandbox,
                watch=(self.run_id, written),
            )
        except TimedOut as error:
            if output := self.evidence(error.stdout, error.stderr):
                raise Transient(f"{error}. Its output so far: {output}") from error
            raise

    async def prompt(self, text: str, session: str | None, output: Shape | None = None) -> Result:
        output = output or self.request.plan.work.prompt_output
        if output and is_external(session):
            raise Repairable(NO_OUTPUT_FROM_OUTSIDE)
        if (
            report := await self._hand_over(session, {"prompt": self.services.environment.redact(text)})
        ) is not None:
            return Result(report, report, report)
        return await AgentTurn(self._state, self, self._position, self._digest, output).run(text, session)

    async def run_workflow(self, name: str, args: Json) -> Result:
        plan = self.request.plan
        if name in plan.workflows:
            scope = {**self.scope, "args": args, "steps": []}
            inner = await run_actions(self._state, plan.workflows[name], self._position, scope)
            return replace(inner, note=f"{name}: {inner.note}")
        work = {"workflow": name, "args": self.services.environment.redact(args)}
        if (report := await self._hand_over(plan.session, work)) is None:
            hint = did_you_mean(name, plan.workflows) or '; define it under "workflows:"'
            raise Repairable(f'there is no workflow "{name}"{hint}')
        return Result(report, report)

    async def _hand_over(self, session: str | None, work: dict[str, Json]) -> str | None:
        """What became of the work, or None if no other program owns the session."""
        return None if session is None else await self._state.host.hand_over(session, self.key, work)


async def run_actions(state: AttemptState, actions: Sequence[Action], place: str, scope: Scope) -> Result:
    """Appends each result to the scope's `steps`. Returns the last output, with the last summary."""
    whole = _NOTHING
    for index, action in enumerate(actions):
        # An inline attempt stores no progress, so it needs no digest.
        position, digest = (
            f"{place}.{index}",
            state.compiled.digest(action) if state.when_stored is None else "",
        )
        result = state.progress.result_at(position, digest) or await _run(
            state, action, position, digest, scope
        )
        scope["steps"].append(step_of(result))
        if result is not _SKIPPED:
            state.update_summary(result, position)
        await state.workspace.deliver_step(position)
        if result is not _SKIPPED:
            whole = result if index == 0 else _joined(whole, result)
    return whole


def step_of(result: Result) -> dict[str, Json]:
    """An item of the `steps` variable."""
    return _OutputNotKept(output=None) if result.output is NOT_KEPT else {"output": result.output}


class _OutputNotKept(dict[str, Json]):
    def get(self, _key: str, _default: Json = None) -> Json:
        raise Repairable(
            "the run resumed after an action whose output was not stored, since it held a secret or passed "
            f"{KEPT_OUTPUT // 1024} KiB; start a new run, and pass such data in a file"
        )


def _joined(earlier: Result, later: Result) -> Result:
    summary = earlier.summary if later.summary is None else later.summary
    quiet = earlier.quiet if later.quiet is None else later.quiet
    agent_output = earlier.agent_output if later.agent_output is None else later.agent_output
    return Result(later.output, later.note, summary, quiet, agent_output=agent_output)


def _lacks_result(state: AttemptState, action: Action) -> bool:
    return state.run["output"] is None and next(template_paths(action, required=True), None) is not None


async def _run(state: AttemptState, action: Action, position: str, digest: str, scope: Scope) -> Result:
    progress, tracer = state.progress, state.tracer
    if state.quiet and (action.is_report() or _lacks_result(state, action)):
        text = f"{action.kind}: skipped, since the agent had nothing to report"
        tracer.step(StepKind.ACTION, text, None, {"position": position})
        return Result()
    if action.when and not await _passes_when(state, action, position, scope):
        return _SKIPPED
    context = StepContext(state, position, scope, digest)
    if action.leaves_sandbox:
        context.place = owners_workspace(state.compiled)
    if action.risk == "high":
        try:
            require_approval(state, action, position, context)
        except Repairable as error:
            raise _traced_failure(state, action, position, failure_of(error), 0) from error
    if progress.unsaved:
        await progress.save()
    progress.begin(position)
    uses_workspace = action.uses_workspace and not action.leaves_sandbox
    if uses_workspace:
        await state.workspace.begin_step(position)
    state.action_count += 1
    began = time.monotonic()
    try:
        require_within_limits(position.count(".") - 1, state.action_count)
        try:
            given = await without_stray_cancellation(action.run(context))
        finally:
            await state.workspace.end_step()
        if not isinstance(given, Result):
            given = Result(to_jsonable_python(given, fallback=str), "done")
    except (Halt, ActionFailed, WorkMustBeRedone):
        raise
    except CRASHES as error:
        failure = _traced_failure(state, action, position, failure_of(error), time.monotonic() - began)
        if uses_workspace:
            await state.workspace.deliver_step(position, failed=failure.failure_class)
        raise failure from error
    result = state.storable(given)
    if not progress.result_at(position, digest):  # A turn of a session has saved itself.
        progress.finish(position, digest, result)
    data = {"position": position, "elapsed": round(time.monotonic() - began, 4)}
    if given.details:
        data |= tracer.details(given.details)
    tracer.step(StepKind.ACTION, f"{action.kind}: {result.note}", True, data)
    return result


async def _passes_when(state: AttemptState, action: Action, position: str, scope: Scope) -> bool:
    """Preflight has left out what only this action needs, so that is looked for here."""
    tracer, data = state.tracer, {"position": position}
    holds, seen = judge(action.when, scope, state.compiled.services.environment)
    if not holds:
        tracer.step(StepKind.ACTION, tracer.message(f"{action.kind}: skipped, since {seen}"), None, data)
        return False
    tracer.step(StepKind.CONDITION, tracer.message(f"when: {seen}"), True, data)
    needs = state.compiled.needs_of(action)
    if problems := await Preflight(state.compiled, state.models).problems(needs, requires=False):
        for problem in problems:
            tracer.step(StepKind.PREFLIGHT, problem, False, data)
        raise Halt(Ending.PREFLIGHT, f"{position} ({action.kind}): {'; '.join(problems)}")
    return True


def _traced_failure(
    state: AttemptState, action: Action, position: str, failure: FailureInfo, elapsed: float
) -> ActionFailed:
    message = state.tracer.message(failure.message)
    data = {"position": position, "elapsed": round(elapsed, 4), "failure": failure.failure.value}
    state.tracer.step(StepKind.ACTION, f"{action.kind}: {message}", False, data | {"output": message})
    return ActionFailed(replace(failure, message=f"{position} ({action.kind}): {message}"))
