"""What a run would do, rendered but not done: for an approver, a dry run and an agent's prompt."""

from collections.abc import Iterator, Mapping, Sequence

from conditions.nodes import describe
from executor.actions.base import Action
from executor.actions.prompt import PromptAction
from executor.actions.when import judge
from executor.actions.workflow import WorkflowAction
from executor.attempt.request_context import RequestContext, owners_workspace, scope_of
from executor.checks.base import Check
from executor.errors import CRASHES, failure_of
from executor.excerpt import bounded
from executor.output.shape import describe_shape
from executor.spec.compiled_plan import CompiledPlan, goal_digest, require_within_limits
from executor.spec.request import RunRequest
from reactor_core.errors import Failure
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.templates import masked_env, render_json, render_prompt, variables

# More than a command line can carry, so that no command is ever shown in part.
_MAX_LENGTH = 1_000_000
_KNOWN_LATER = (
    "status",
    "summary",
    "output",
    "error",
    "failure",
    "attempt",
    "changes",
    "branch",
    "pull_request",
)


@Mapping.register
class _Placeholder(str):
    """A value that only the run will know. It, and anything within it, renders as its own placeholder."""

    def get(self, key: object, _default: object = None) -> "_Placeholder":
        step = f"[{key}]" if isinstance(key, int) else f".{key}"
        return _Placeholder(f"{self[:-3]}{step} }}}}")


def preview_context(request: RunRequest, compiled: CompiledPlan) -> RequestContext:
    later = _Placeholder("{{ run }}")
    run = {name: later.get(name) for name in _KNOWN_LATER}
    scope = scope_of(request, compiled)
    scope.update(env=masked_env(), steps=_Placeholder("{{ steps }}"), run={"id": request.run_id, **run})
    return RequestContext(request, compiled, compiled.workspace, scope)


def preview_of(part: Action | Check, context: RequestContext) -> dict[str, Json]:
    entry: dict[str, Json] = {"kind": part.kind, "text": f"the {part.kind} step"}
    try:
        entry["text"] = part.describe()
        written = part.model_dump(mode="json", exclude={"when", "risk"}, exclude_defaults=True)
        if variables(written) & {"steps", "run"}:
            # A filter or an `if` on a value that is not known yet cannot be shown for what it will be.
            entry["written"] = written
        entry |= part.preview(context)
        if context.request.plan.work.clones and context.place is context.compiled.workspace:
            entry.pop("workspace", None)  # It will run in a clone, which has no path yet.
        return entry
    except CRASHES as error:
        return entry | {"error": failure_of(error).message}


def preview(request: RunRequest, compiled: CompiledPlan) -> list[dict[str, Json]]:
    """Each entry has `position`, `kind` and `text`, and `error` if it cannot be rendered."""
    return _listed(_entries(preview_context(request, compiled)), compiled)


def preview_now(action: Action, position: str, context: RequestContext) -> list[dict[str, Json]]:
    """The entries of an action that is about to run, with what the run knows by now."""
    scope = {**context.scope, "env": masked_env()}
    masked = RequestContext(context.request, context.compiled, context.place, scope)
    entries = _listed(_action(action, position, masked, {}), context.compiled)
    entries[0].pop("written", None)
    return entries


def _listed(found: Iterator[dict[str, Json]], compiled: CompiledPlan) -> list[dict[str, Json]]:
    entries: list[dict[str, Json]] = []
    try:
        for entry in found:
            entries.append(entry)
            require_within_limits(entry["position"].count(".") - 1, len(entries))
    except Failure as error:
        entries[-1]["error"] = str(error)
    environment = compiled.services.environment
    return [
        {name: bounded(value, environment, _MAX_LENGTH) for name, value in entry.items()} for entry in entries
    ]


def _entries(context: RequestContext) -> Iterator[dict[str, Json]]:
    work = context.request.plan.work
    if context.request.clearing:
        yield from _actions(work.on_clear, "on_clear", context)
        return
    if "item" in context.request.variables:
        yield {"position": "for_each", "kind": "item", "text": dump(context.scope["item"]).decode()}
    if reply := context.request.reply:
        text = f"tell the agent of {reply.to}, in place of {reply.turn.position}: {reply.text}"
        yield {"position": "reply", "kind": "reply", "text": text}
    if work.workspace and work.workspace.describe():
        yield _rendered("workspace", work.workspace.describe(), context)
    yield from _actions(work.setup, "setup", context)
    if work.goal is not None:
        yield _goal(work.goal, context) | _done("goal", goal_digest(work.goal, work.output), context)
    yield from _actions(work.actions, "actions", context)
    if work.output:
        text = f"require {describe_shape(work.output)}"
        yield {"position": "output", "kind": "output", "text": text, "output": work.output}
    for index, check in enumerate(work.verify):
        yield {"position": f"verify.{index}", **preview_of(check, context)}
    for key, words in work.change_rules().items():
        yield _rendered(key, words, context)
    yield from _actions(work.on_success, "on_success", context)
    yield from _actions(work.on_failure, "on_failure", context)


def _rendered(key: str, template: str, context: RequestContext) -> dict[str, Json]:
    entry: dict[str, Json] = {"position": key, "kind": key, "text": template}
    try:
        return entry | {"text": context.render(template)}
    except CRASHES as error:
        return entry | {"error": failure_of(error).message}


def _agent_options(context: RequestContext) -> dict[str, Json]:
    return context.request.plan.work.agent.model_dump(mode="json", exclude_defaults=True)


def _goal(goal: str, context: RequestContext) -> dict[str, Json]:
    entry = {
        "position": "goal",
        "kind": "goal",
        "text": goal,
        "workspace": str(context.workspace),
        "agent": _agent_options(context),
    }
    if context.request.plan.work.clones:
        del entry["workspace"]
    try:
        if session := context.request.plan.work.session:
            entry["session"] = context.render(session)
        return entry | {"text": render_prompt(goal, context.scope)}
    except CRASHES as error:
        return entry | {"error": failure_of(error).message}


def _when(action: Action, context: RequestContext) -> tuple[bool | None, dict[str, Json]]:
    """Whether the action would run, and the key that says so."""
    unknown = ["run", "steps", *(["args"] if "{{ " in str(context.scope.get("args")) else [])]
    runs, seen = judge(action.when, context.scope, context.services.environment, unknown=unknown)
    if runs is None:
        return None, {"when": f"depends on the result: only if {describe(action.when)}"}
    return runs, {"when": f"{'runs' if runs else 'skipped'}, since {seen}"}


def _done(position: str, digest: str, context: RequestContext) -> dict[str, Json]:
    """The key that marks finished work. `setup` never has it, since a fresh copy runs that again."""
    record = context.request.checkpoint.finished.get(position)
    if record is None or record.digest != digest or position.startswith("setup"):
        return {}
    return {"done": "it has finished, and will not run again"}


def _actions(actions: Sequence[Action], place: str, context: RequestContext) -> Iterator[dict[str, Json]]:
    for index, action in enumerate(actions):
        position = f"{place}.{index}"
        if (reply := context.request.reply) and reply.comes_after(position):
            continue
        done = _done(position, context.compiled.digest(action), context)
        runs, when = _when(action, context) if action.when and not done else (True, {})
        if runs is False:  # Its templates may need what this event lacks.
            yield {"position": position, "kind": action.kind, "text": action.describe(), **when}
            continue
        asks = {"risk": "high: the run waits here for your approval"} if action.risk == "high" else {}
        yield from _action(action, position, context, done or (when | asks))


def _action(
    action: Action, position: str, context: RequestContext, notes: dict[str, Json]
) -> Iterator[dict[str, Json]]:
    request, compiled = context.request, context.compiled
    if action.leaves_sandbox:
        context = RequestContext(request, compiled, owners_workspace(compiled), context.scope)
    entry = preview_of(action, context) | notes
    if isinstance(action, PromptAction) and (options := _agent_options(context)):
        entry["agent"] = options
    yield {"position": position, **entry}
    if isinstance(action, WorkflowAction) and "done" not in notes:
        args = _Placeholder("{{ args }}") if "error" in entry else render_json(action.args, context.scope)
        scope = {**context.scope, "args": args, "steps": _Placeholder("{{ steps }}")}
        inner = RequestContext(request, compiled, context.place, scope)
        yield from _actions(request.plan.workflows.get(action.name, ()), position, inner)
