"""Reading rules, and pausing, resuming and running them."""

import time
from itertools import islice
from typing import Annotated

from pydantic import Field

from conditions.when import When
from executor.work import Work
from reactor.engine.feeds import feed_key
from reactor.engine.live import LiveRule
from reactor.engine.roster import RuleState
from reactor.engine.runtime import Runtime
from reactor.operations.base import Call, operation, stored
from reactor.operations.runs import find_run
from reactor.operations.views import (
    View,
    budget_view,
    event_view,
    mistake_view,
    moment,
    next_times,
    rule_view,
    run_view,
)
from reactor.rules.loader import dump_document
from reactor_core.clock import rfc3339
from reactor_core.errors import Conflict
from reactor_core.event import Event, Json, Reading

_RULES_A_TURN = 200


@operation("GET", "/api/rules")
async def list_rules(
    call: Call,
    search: str = "",
    state: RuleState | None = None,
    session: str | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1)] | None = None,
) -> list[View]:
    """The rules by name. `search` looks in names and descriptions."""
    runtime, words = call.runtime, search.casefold()
    found = (
        live
        for _, live in sorted(runtime.roster.rules.items())
        if (not words or words in f"{live.name} {live.definition.rule.description}".casefold())
        and (state is None or runtime.roster.state(live) is state)
        and (session is None or live.definition.provenance.session == session)
    )
    page, views = islice(found, offset, limit and offset + limit), []
    while lot := list(islice(page, _RULES_A_TURN)):
        latest = await runtime.reads.latest_runs([live.name for live in lot])
        views += [rule_view(runtime, live, latest.get(live.name)) for live in lot]
    return views


@operation("GET", "/api/rules/{name}")
async def rule_status(call: Call, name: str) -> View:
    """One rule in full: its definition, source health, last reading, budget and cooldown."""
    runtime, now = call.runtime, time.time()
    live = runtime.roster.get(name)
    rule, reading = live.definition.rule, await last_event(runtime, live)
    return {
        **rule_view(runtime, live, (await runtime.reads.latest_runs([name])).get(name)),
        "when": rule.source.describe(),
        "words": in_words(live),
        "workspace": str(live.plan.workspace or runtime.services.private_folder(name, "workspaces")),
        "next_times": [rfc3339(due) for due in next_times(runtime, live, 5)],
        "budget": budget_view(live.policy.budget, runtime.core.ledger.spent(name, now)),
        "cooldown_until": moment(runtime.core.dispatcher.gates[name].cools_until("", now)),
        "last_event": reading and event_view(reading),
        "mistakes": [mistake_view(each) for each in runtime.roster.mistakes if each.rule == name],
        "definition": live.definition.document,
        "yaml": dump_document(live.definition.document),
    }


@operation("POST", "/api/rules/{name}/pause")
async def pause_rule(call: Call, name: str) -> View:
    """Nothing fires, and waiting runs stay waiting, until the rule is resumed. A running one finishes."""
    live = call.runtime.roster.get(name)
    if name not in call.runtime.roster.pauses:
        call.runtime.roster.set_paused(live, f"paused by the {call.caller.role}")
    return rule_view(call.runtime, live, None)


@operation("POST", "/api/rules/{name}/resume")
async def resume_rule(call: Call, name: str) -> View:
    """Ends a pause. What happened during it is not made up for."""
    roster = call.runtime.roster
    live = roster.get(name)
    if name in roster.pauses:
        roster.set_paused(live, None)
        await call.runtime.feeds.launch()
    elif roster.state(live) is RuleState.DISABLED:
        raise Conflict(f'"{name}" is not paused but disabled; set enabled: true in its definition')
    return rule_view(call.runtime, live, None)


@operation("POST", "/api/rules/{name}/run")
async def run_rule(call: Call, name: str, payload: Json = None) -> View:
    """Runs the rule now, past its conditions but through its guards; by default with its last event."""
    runtime, now = call.runtime, time.time()
    live = runtime.roster.get(name)
    if payload is not None:
        reading = Reading(payload, {"ok": True, "manual": True})
    elif live.definition.rule.source.kind == "cron":
        reading = Reading({"scheduled_at": rfc3339(int(now))}, {"missed": 0, "manual": True})
    elif last := await last_event(runtime, live):
        reading = Reading(last.payload, {**last.meta, "manual": True}, last.entity)
    else:
        reading = Reading({}, {"manual": True})
    live = runtime.roster.get(name)
    if (state := runtime.roster.state(live)) in (RuleState.UNCONFIRMED, RuleState.SUGGESTED):
        raise Conflict(f'"{name}" is {state}, so it cannot run until the owner agrees')
    run = runtime.core.decider.run_now(live, reading, now)
    await stored(runtime)
    return run_view(await find_run(runtime, run.id))


async def last_event(runtime: Runtime, live: LiveRule) -> Event | None:
    records = await runtime.reads.latest_events(live.channel, feed_key(live), 1)
    return records[0].event if records else None


def in_words(live: LiveRule) -> str:
    rule = live.definition.rule
    conditions = When.describe(rule)
    return (
        f"When {rule.source.describe()}{f', if {conditions}' if conditions else ''}: {Work.describe(rule)}."
    )
