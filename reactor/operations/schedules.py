"""Scheduled prompts, reminders and workflows, and suggestions of them."""

from dataclasses import replace
from secrets import token_hex
from typing import Annotated, Literal, cast

from pydantic import Field
from typing_extensions import TypedDict

from reactor.engine.live_rule import LiveRule
from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.definitions import discard, install, load_document
from reactor.operations.rule_summary import DefinedRule, defined_view, in_words, review_of
from reactor.operations.views import RuleView, rule_view
from reactor.permissions.folders import folder_problem
from reactor.permissions.ownership import Role
from reactor.rules.definition import ConfirmationState, Origin, Provenance
from reactor.rules.tasks import TaskKind, is_task_id, require_future, task_action, task_work
from reactor.store.records import RunRecord
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.event import Json
from sources.schedule.upcoming import upcoming

CatchUp = Literal["latest", "none"]


class UpcomingTimes(TypedDict):
    """A cron expression in words, with the time now and its next times, all in one time zone."""

    words: str
    time_zone: str
    now: Timestamp
    times: list[Timestamp]


class TaskView(RuleView):
    """A scheduled task or a suggestion. `kind` is null if it was edited into another kind of rule."""

    id: str
    kind: TaskKind | None
    prompt: str | None
    workflow: str | None
    args: dict[str, Json] | None
    cron: str | None
    at: str | None
    catch_up: str | None
    time_zone: str
    finished: bool
    words: str


class DefinedTask(DefinedRule, TaskView):
    """A task that was just stored, described so that its author can check it."""


class RejectedSuggestion(TypedDict):
    """A suggestion that is gone."""

    id: str
    rejected: Literal[True]


@operation("GET", "/api/cron/next", Role.AGENT, Role.VIEWER)
async def cron_next(
    call: Call, cron: str, time_zone: str | None = None, count: Annotated[int, Field(ge=1, le=100)] = 5
) -> UpcomingTimes:
    """A cron expression in words, with its next times and the time now."""
    return cast(UpcomingTimes, upcoming(cron, time_zone or call.runtime.zone, None, count).as_json())


@operation("GET", "/api/tasks", Role.AGENT)
async def list_tasks(call: Call) -> list[TaskView]:
    """Tasks and pending suggestions by next time. An agent gets those of its session."""
    runtime, visibility = call.runtime, call.visibility()
    session = call.scope().session if call.by_agent else call.caller.session
    found = [
        live
        for name, live in runtime.registry.rules.items()
        if is_task_id(name)
        and session in (None, live.definition.provenance.session)
        and visibility.sees_rule(name)
    ]
    latest = await runtime.reads.latest_runs([live.name for live in found])
    views = [_task_view(call, live, latest.get(live.name)) for live in found]
    return sorted(
        views, key=lambda view: (view["next_at"] is None, view["next_at"] or "", len(view["id"]), view["id"])
    )


@operation("POST", "/api/tasks", Role.AGENT)
async def add_task(
    call: Call,
    *,
    prompt: str | None = None,
    cron: str | None = None,
    at: str | None = None,
    time_zone: str | None = None,
    kind: TaskKind | None = None,
    workflow: str | None = None,
    args: dict[str, Json] | None = None,
    catch_up: CatchUp = "latest",
    description: str = "",
    suggest: bool = False,
) -> DefinedTask:
    """Schedules a prompt, a reminder (its text in `prompt`) or a workflow. A suggestion never fires."""
    provenance = _provenance(call)
    if (cron is None) == (at is None):
        raise InvalidInput('give one of "cron", for a repeating task, and "at", for one time')
    kind = kind or (TaskKind.WORKFLOW if workflow else TaskKind.PROMPT)
    text = workflow if kind is TaskKind.WORKFLOW else prompt
    source = {"kind": "cron", "cron": cron, "at": at, "timezone": time_zone, "catch_up": catch_up}
    document = {
        "description": description,
        "source": _without_empty(source),
        "actions": [task_action(kind, text or "", args, provenance.session)],
    }
    if suggest:
        suggested = replace(provenance, standing=ConfirmationState.SUGGESTED)
        return await _store(call, f"cron_s_{token_hex(4)}", _without_empty(document), suggested)
    return await _store_new(call, _without_empty(document), provenance)


@operation("PUT", "/api/tasks/{id}", Role.AGENT)
async def update_task(
    call: Call,
    id: str,
    *,
    prompt: str | None = None,
    cron: str | None = None,
    at: str | None = None,
    time_zone: str | None = None,
    kind: TaskKind | None = None,
    workflow: str | None = None,
    args: dict[str, Json] | None = None,
    catch_up: CatchUp | None = None,
) -> DefinedTask:
    """Changes what is given. The task keeps its id, session, history and pause."""
    definition = call.own_rule(id).definition
    if (work := task_work(definition.rule)) is None or not is_task_id(id):
        raise Conflict(f'"{id}" is not a scheduled task; edit it as a rule')
    old_kind, old_text, old_args = work
    kind = kind or (TaskKind.WORKFLOW if workflow else old_kind)
    if kind is TaskKind.WORKFLOW and prompt:
        raise InvalidInput('a workflow task has no prompt; to make it a prompt task, add kind: "prompt"')
    if (kind is TaskKind.WORKFLOW) != (old_kind is TaskKind.WORKFLOW):
        old_text, old_args = "", None
    action = task_action(
        kind,
        workflow or prompt or old_text,
        old_args if args is None else args,
        definition.provenance.session,
    )
    source = definition.document["source"] | _without_empty({"timezone": time_zone, "catch_up": catch_up})
    if cron or at:
        source = _without_empty(source | {"cron": cron, "at": at, "every": None})
    document = {**definition.document, "source": source, "actions": [action]}
    return await _store(call, id, document, definition.provenance)


@operation("POST", "/api/suggestions/{id}/accept", Role.AGENT)
async def accept_suggestion(call: Call, id: str, fingerprint: str | None = None) -> DefinedTask:
    """Makes the suggestion a task with a new id. One that is off the allow-list still needs confirming.

    With the `fingerprint` of the suggestion that was shown, it accepts no other text.
    """
    definition = (live := _suggestion(call, id)).definition
    if fingerprint is not None and fingerprint != review_of(call.runtime, live).fingerprint:
        raise Conflict(f'"{id}" has changed since it was shown; read it again')
    confirmation = (
        ConfirmationState.UNCONFIRMED
        if definition.provenance.origin is Origin.AGENT
        else ConfirmationState.ACCEPTED
    )
    provenance = replace(definition.provenance, standing=confirmation)
    return await _store_new(call, definition.document, provenance, replaces=id)


@operation("POST", "/api/suggestions/{id}/reject", Role.AGENT)
async def reject_suggestion(call: Call, id: str) -> RejectedSuggestion:
    """Drops a pending suggestion."""
    _suggestion(call, id)
    await discard(call.runtime, id)
    return {"id": id, "rejected": True}


def _suggestion(call: Call, id: str) -> LiveRule:
    live = call.own_rule(id)
    if live.definition.provenance.standing is not ConfirmationState.SUGGESTED:
        raise Conflict(f'"{id}" is not a pending suggestion; their ids begin with cron_s_')
    return live


def _provenance(call: Call) -> Provenance:
    scopes = call.scopes()
    scope = scopes.of(call.caller)
    if call.by_agent:
        return scope.provenance()
    if folder_problem(scope.folder, call.runtime.home.path):
        # A command that happens to run in the user's home must not hand all of it to an agent.
        scope = scopes.of(replace(call.caller, folder=None))
    scopes.claim(scope)
    return Provenance(Origin.OWNER, scope.folder, session=scope.session)


async def _store_new(
    call: Call, document: dict[str, Json], provenance: Provenance, *, replaces: str | None = None
) -> DefinedTask:
    """Stores a task under the next free id."""
    runtime = call.runtime
    counter = runtime.state_store.state_map(Namespace.DAEMON)
    number = counter.get("last-task", 0) + 1
    while f"cron-{number}" in runtime.registry.rules:
        number += 1
    counter.put("last-task", number)
    try:
        return await _store(call, f"cron-{number}", document, provenance, replaces=replaces)
    finally:
        if f"cron-{number}" not in runtime.registry.defined.rules and counter["last-task"] == number:
            counter.put("last-task", number - 1)  # It was refused, so nobody has seen the id.


async def _store(
    call: Call, id: str, document: dict[str, Json], provenance: Provenance, *, replaces: str | None = None
) -> DefinedTask:
    runtime = call.runtime
    # The name comes first in the document, and replaces that of an accepted suggestion.
    loaded = load_document(runtime, {"name": id} | document | {"name": id}, provenance)
    require_future(loaded.rules[0].rule, runtime.zone, clock.now())
    await install(call, loaded, provenance, replaces=replaces)
    return {**defined_view(runtime, id), **_task_view(call, runtime.registry.get(id), None)}


def _without_empty(keys: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in keys.items() if value not in (None, "")}


def _task_view(call: Call, live: LiveRule, latest: RunRecord | None) -> TaskView:
    runtime, rule = call.runtime, live.definition.rule
    kind, text, args = task_work(rule) or (None, None, None)
    source = rule.source.model_dump(mode="json")
    return {
        "id": live.name,
        **rule_view(runtime, live, latest),
        "kind": kind,
        "prompt": None if kind is TaskKind.WORKFLOW else text,
        "workflow": text if kind is TaskKind.WORKFLOW else None,
        "args": args,
        "cron": source.get("cron"),
        "at": source.get("at"),
        "catch_up": source.get("catch_up"),
        "time_zone": source.get("timezone") or str(runtime.zone),
        "finished": call.admission().is_finished(live.definition),
        "words": in_words(live),
    }
