"""Reading rules, and pausing, resuming and running them."""

import time
from itertools import islice
from typing import Annotated, NotRequired

from pydantic import Field

from conditions.when import When
from executor.guards.config import Risk
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.history import last_event
from reactor.insight.samples import Sampler
from reactor.insight.views import EventView, Timestamp, event_view
from reactor.operations.base import Call, Role, operation, stored
from reactor.operations.rule_summary import ConfirmationNeeds, ConfirmationView, confirmation_view, in_words
from reactor.operations.runs import find_run
from reactor.operations.views import (
    BudgetView,
    MistakeView,
    RuleView,
    RunView,
    budget_view,
    mistake_views,
    moment,
    next_times,
    rule_view,
    run_view,
)
from reactor.permissions.ownership import held_by_owner, own_rule, seat_of
from reactor.permissions.visibility import Visibility
from reactor.rules.dump import dump_document
from reactor_core.clock import rfc3339
from reactor_core.errors import Conflict, Forbidden
from reactor_core.event import Json, Reading

_RULES_A_TURN = 200


class RuleDetail(RuleView):
    """One rule in full."""

    when: NotRequired[str]
    words: NotRequired[str]
    workspace: NotRequired[str]
    next_times: list[Timestamp]
    budget: BudgetView
    cooldown_until: Timestamp | None
    last_event: NotRequired[EventView | None]
    mistakes: NotRequired[list[MistakeView]]
    definition: NotRequired[dict[str, Json]]
    yaml: NotRequired[str]
    confirmation: NotRequired[ConfirmationView | ConfirmationNeeds | None]


@operation("GET", "/api/rules", Role.AGENT)
async def list_rules(
    call: Call,
    search: str = "",
    state: RuleState | None = None,
    session: str | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1)] | None = None,
) -> list[RuleView]:
    """The rules by name. `search` looks in names and descriptions."""
    runtime, words, sight = call.runtime, search.casefold(), Visibility(call)
    found = (
        live
        for _, live in sorted(runtime.registry.rules.items())
        if (not words or words in f"{live.name} {live.definition.rule.description}".casefold())
        and (state is None or runtime.registry.state(live) is state)
        and (session is None or live.definition.provenance.session == session)
    )
    page, views = islice(found, offset, limit and offset + limit), []
    while lot := list(islice(page, _RULES_A_TURN)):
        latest = await runtime.reads.latest_runs([live.name for live in lot])
        views += [sight.rule(rule_view(runtime, live, latest.get(live.name))) for live in lot]
    return views


@operation("GET", "/api/rules/{name}", Role.AGENT)
async def rule_status(call: Call, name: str) -> RuleDetail:
    """One rule in full: its definition, source health, last reading, budget and cooldown."""
    runtime, now = call.runtime, time.time()
    live = runtime.registry.get(name)
    rule, reading = live.definition.rule, await last_event(runtime, live)
    view: RuleDetail = {
        **rule_view(runtime, live, (await runtime.reads.latest_runs([name])).get(name)),
        "when": rule.source.describe(),
        "words": in_words(live),
        "workspace": str(live.plan.workspace or runtime.services.private_folder(name, "workspaces")),
        "next_times": [rfc3339(due) for due in next_times(runtime, live, 5)],
        "budget": budget_view(live.policy.budget, runtime.runs.ledger.spent(name, now)),
        "cooldown_until": moment(runtime.runs.queues[name].cooldown_ends("", now)),
        "last_event": event_view(reading) if reading else None,
        "mistakes": mistake_views(each for each in runtime.registry.mistakes if each.rule == name),
        "definition": live.definition.document,
        "yaml": dump_document(live.definition.document),
        "confirmation": confirmation_view(runtime, live),
    }
    return Visibility(call).rule(view)


@operation("POST", "/api/rules/{name}/pause", Role.AGENT)
async def pause_rule(call: Call, name: str) -> RuleView:
    """Nothing fires, and waiting runs stay waiting, until the rule is resumed. A running one finishes."""
    live = own_rule(call, name)
    if not held_by_owner(call.runtime, name):
        call.runtime.registry.pause(live, f"paused by the {call.caller.role}")
    return rule_view(call.runtime, live, None)


@operation("POST", "/api/rules/{name}/resume", Role.AGENT)
async def resume_rule(call: Call, name: str) -> RuleView:
    """Ends a pause. What happened during it is not made up for."""
    registry = call.runtime.registry
    live = own_rule(call, name)
    _require_not_held(call, name)
    if name in registry.pauses:
        await registry.resume(live)
    elif registry.state(live) is RuleState.DISABLED:
        raise Conflict(f'"{name}" is not paused but disabled; set enabled: true in its definition')
    return rule_view(call.runtime, live, None)


@operation("POST", "/api/rules/{name}/run", Role.AGENT)
async def run_rule(call: Call, name: str, payload: Json = None) -> RunView:
    """Runs the rule now, past its conditions but through its guards; by default with its last event."""
    runtime, now = call.runtime, time.time()
    live = runtime.registry.get(name)
    if payload is not None:
        sample = Sampler(live).reading(payload)
        reading = Reading(payload, {"ok": True, **sample.meta, "manual": True}, sample.entity)
    elif live.definition.rule.source.kind == "cron":
        reading = Reading({"scheduled_at": rfc3339(int(now))}, {"missed": 0, "manual": True})
    elif last := await last_event(runtime, live):
        reading = Reading(last.payload, {**last.meta, "manual": True}, last.entity)
    else:
        reading = Reading({}, {"manual": True})
    live = runtime.registry.get(name)
    if (state := runtime.registry.state(live)) in (RuleState.UNCONFIRMED, RuleState.SUGGESTED):
        raise Conflict(f'"{name}" is {state}, so it cannot run until the owner agrees')
    if call.caller.role is Role.AGENT:
        _require_agent_may_run(call, live, payload)
    run = runtime.decider.run_now(live, reading, now)
    await stored(runtime)
    return Visibility(call).run(run_view(await find_run(runtime, run.id)))


def _require_not_held(call: Call, name: str) -> None:
    if call.caller.role is Role.AGENT and held_by_owner(call.runtime, name):
        raise Forbidden(
            f'"{name}" is not yours to resume or run ({call.runtime.registry.pauses[name]}); '
            f"the owner can end that with `reactor resume {name}`"
        )


def _require_agent_may_run(call: Call, live: LiveRule, payload: Json) -> None:
    """Conditions and events are part of what the owner allowed, so only an approval can stand in for them."""
    _require_not_held(call, live.name)
    rule, own = live.definition.rule, seat_of(call).owns(live)
    if own and live.definition.provenance.grant is None:
        return
    unconditional = own and not When.describe(rule)
    if payload is not None or not rule.enabled or not (unconditional or rule.risk is Risk.HIGH):
        raise Forbidden(
            f'"{live.name}" has powers that are not yours, so you cannot choose its event or pass its '
            f"conditions; the owner can run it with `reactor run {live.name}`"
        )
