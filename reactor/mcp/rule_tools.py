"""The reactor_* tools, which manage rules. A tool's docstring is the description that the model reads."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from reactor.mcp.guide import BARE_RULE_KEYS, RULE_KEYS
from reactor.mcp.replies import ToolReply, compact, list_item, listing, with_next_step
from reactor.mcp.tool import Tool
from reactor.operations import changes, definitions, insight, probe, rules, runs, workflows
from reactor.operations.base import Call
from reactor.store.records import Status
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_MAX_PROBED_LENGTH = 8000
_TRACE_ENDS = 20
_RUN_KEYS = (
    *("id", "rule", "status", "reason", "failure", "attempts", "tokens", "summary", "message"),
    *("created_at", "withheld"),
)
JsonObject = dict[str, Json]
RuleName = Annotated[str, Field(description="The rule's name")]
Payload = Annotated[Json, WithJsonSchema({"type": "object"})]
Draft = Annotated[
    JsonObject | None, Field(description="A draft with the keys of reactor_define, in place of name")
]


async def reactor_define(
    call: Call, /, name: Annotated[str, Field(description="Unique, such as deploy-watch")], **keys: Json
) -> ToolReply:
    """Start a background rule: when its source has an event and the conditions hold, run fixed actions or
    give an agent a goal. It needs name, source, and actions or goal. A rule of yours with this name is
    replaced. Durations read 30s, 5m, 2h; paths are relative to this folder. The reply says the rule back,
    with its next times and worst-case runs and tokens a day."""
    text = _as_rule({"name": name, **keys})
    (view,) = await definitions.define_rules(call, text, "rule.json")
    return with_next_step(view)


async def reactor_update(
    call: Call,
    /,
    name: RuleName,
    unset: Annotated[list[str] | None, Field(description="Keys to remove")] = None,
    **keys: Json,
) -> ToolReply:
    """Change a rule of yours. Each key given replaces that whole key, written as for reactor_define; the
    others stay. A rule that the owner confirmed must be confirmed again."""
    return with_next_step(await definitions.update_rule(call, name, dict.fromkeys(unset or ()) | keys))


async def reactor_list(call: Call, /, search: str = "", offset: Annotated[int, Field(ge=0)] = 0) -> ToolReply:
    """List the rules with state, next time and last run. The owner's are shown in outline only."""
    keys = ("name", "description", "state", "source", "origin", "session", "next_at")
    lines = [
        list_item(view, *keys)
        | ({} if view["health"]["ok"] else {"source_fails": True})
        | (
            {"last_run": list_item(view["last_run"], "id", "status", "created_at")}
            if view["last_run"]
            else {}
        )
        for view in await rules.list_rules(call, search=search, offset=offset, limit=500)
    ]
    return listing("rules", lines, "narrow the search, or raise offset")


async def reactor_status(call: Call, /, name: RuleName) -> ToolReply:
    """One rule in full: definition, state, source health, last event, last run, budget and next times."""
    return with_next_step(await rules.rule_status(call, name))


async def reactor_test(
    call: Call,
    /,
    name: RuleName | None = None,
    rule: Draft = None,
    payload: Annotated[Payload, Field(description="By default the source's last real event")] = None,
    payload_text: Annotated[str | None, Field(description="A payload that is plain text")] = None,
    previous: Annotated[Payload, Field(description="The payload before, for changed")] = None,
    meta: JsonObject | None = None,
) -> ToolReply:
    """Dry run: whether an event would match, the value each condition saw, and what would run. Nothing is
    sent, run or saved."""
    event = payload if payload_text is None else payload_text
    text = _draft(name, rule)
    name = None if text else name
    return compact(
        await insight.dry_run(
            call, name=name, text=text, file="draft.json", payload=event, previous=previous, meta=meta
        )
    )


async def reactor_explain(call: Call, /, name: RuleName) -> ToolReply:
    """Why a rule of yours did or did not fire, in plain words, with the evidence and the fix."""
    return compact(await insight.explain_rule(call, name), 1500)


async def reactor_backtest(
    call: Call,
    /,
    name: RuleName | None = None,
    rule: Draft = None,
    events: Annotated[
        list[Payload] | None, Field(description="Payloads, or {time, payload}, in place of recorded events")
    ] = None,
) -> ToolReply:
    """Replay the recorded events of one of your sources through a rule or a draft, with no side effects:
    when it would have fired, what guards would have blocked, and the likely tokens."""
    text = _draft(name, rule)
    (report,) = await insight.backtest_rule(
        call, name=None if text else name, text=text, file="draft.json", events=events
    )
    return compact({**report, "fired": report["fired"][:_TRACE_ENDS]})


async def reactor_history(
    call: Call,
    /,
    name: Annotated[str | None, Field(description="Only this rule's or task's runs")] = None,
    run: Annotated[str | None, Field(description="An id such as run-7, to get its event and trace")] = None,
    status: Literal["succeeded", "failed", "blocked", "running", "awaiting-approval"] | None = None,
    before: Annotated[str | None, Field(description="The last id of the page before")] = None,
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> ToolReply:
    """Runs, newest first, with status, tokens and summary; or one run's trace, step by step."""
    if run is None:
        found = await runs.list_runs(
            call, rule=name, status=status and Status(status), before=before, limit=limit
        )
        return listing("runs", [list_item(view, *_RUN_KEYS) for view in found], "pass the last id as before")
    view = await runs.run_trace(call, run)
    files = view.pop("changes", None)
    steps = [compact(_without_files(step), 250) for step in view.pop("trace", ())]
    if (omitted := len(steps) - 2 * _TRACE_ENDS) > 0:
        steps[_TRACE_ENDS:-_TRACE_ENDS] = [{"omitted_steps": omitted}]
    return compact({**view, "changed_files": files and len(files)}) | ({"trace": steps} if steps else {})


async def reactor_diff(
    call: Call,
    /,
    run: Annotated[str, Field(description="An id such as run-7")],
    step: Annotated[str | None, Field(description="One from other_changes")] = None,
    stat: Annotated[bool, Field(description="Only the files")] = False,
) -> ToolReply:
    """The files and the diff of what an agent changed in a run of your rule. Only the user can apply or
    undo it."""
    view = await changes.run_diff(call, run, step=step, stat=stat)
    files = [{key: value for key, value in file.items() if value} for file in view["files"]]
    rest = {key: value for key, value in view.items() if key not in ("files", "patch", "encoding")}
    listed = listing("files", files, "the user can run `reactor diff --stat`", share=3 if stat else 1)
    return compact(rest) | listed | ({} if stat else {"patch": view["patch"]})


async def reactor_remove(call: Call, /, name: RuleName) -> ToolReply:
    """Remove a rule of yours and cancel its unfinished runs. Its history stays."""
    return await definitions.remove_rule(call, name)


async def reactor_pause(call: Call, /, name: RuleName) -> ToolReply:
    """Stop a rule of yours from firing until it is resumed."""
    return list_item(await rules.pause_rule(call, name), "name", "state", "paused_because", "running")


async def reactor_resume(call: Call, /, name: RuleName) -> ToolReply:
    """End a pause that you made. What happened during it is not made up for."""
    return list_item(await rules.resume_rule(call, name), "name", "state", "next_at")


async def reactor_run(
    call: Call,
    /,
    name: RuleName,
    payload: Annotated[Payload, Field(description="By default the last event's")] = None,
) -> ToolReply:
    """Start a run of a rule of yours now, past its conditions but through its guards. The reply comes at
    once; reactor_history has the result."""
    return list_item(await rules.run_rule(call, name, payload), *_RUN_KEYS)


async def reactor_workflow(
    call: Call,
    /,
    name: str | None = None,
    actions: Annotated[
        list[JsonObject] | None, Field(description="As in reactor_define; templates also see args")
    ] = None,
    description: str = "",
    remove: bool = False,
) -> ToolReply:
    """List the named workflows (no arguments), define one (name and actions), or remove one of yours. Rules
    and tasks run them by name. One of the owner's runs unconfirmed only if it is open_to_agents."""
    if name is None and (actions is not None or remove):
        raise InvalidInput('give the workflow\'s "name"')
    if name and remove:
        return await workflows.remove_workflow(call, name)
    if name and actions is not None:
        return compact(await workflows.define_workflow(call, name, actions, description))
    found = [view for view in await workflows.list_workflows(call) if name in (None, view["name"])]
    return listing(
        "workflows", [compact(view) if name else list_item(view, *view) for view in found], "name one"
    )


async def reactor_probe(
    call: Call, /, source: Annotated[JsonObject, Field(description="As in reactor_define")]
) -> ToolReply:
    """Read a file-watch, http-poll or command source once, to see its real payload and meta before you write
    a JSONPath. It has the same bounds as your rules."""
    return compact(await probe.probe_source(call, source), _MAX_PROBED_LENGTH)


def _without_files(step: runs.TraceStepView) -> runs.TraceStepView:
    """The step without its list of changed files, which may be long and which `reactor_diff` has."""
    return {**step, "data": {}} if step["kind"] == "change" else step


def _draft(name: str | None, rule: JsonObject | None) -> str | None:
    return _as_rule({"name": name or "draft", **rule}) if rule else None


def _as_rule(keys: JsonObject) -> str:
    if "rules" in keys or "workflows" in keys:
        raise InvalidInput("give one rule's keys; define a workflow with reactor_workflow")
    return dump(keys).decode()


TOOLS = (
    Tool(reactor_define, free_keys=RULE_KEYS),
    Tool(reactor_update, free_keys=BARE_RULE_KEYS),
    Tool(reactor_probe),
    Tool(reactor_list, read_only=True),
    Tool(reactor_status, read_only=True),
    Tool(reactor_history, read_only=True),
    Tool(reactor_diff, read_only=True),
    Tool(reactor_test, read_only=True),
    Tool(reactor_explain, read_only=True),
    Tool(reactor_backtest, read_only=True),
    Tool(reactor_remove),
    Tool(reactor_pause),
    Tool(reactor_resume),
    Tool(reactor_run),
    Tool(reactor_workflow),
)
