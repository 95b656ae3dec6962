"""Reading rules, and pausing, resuming and running them."""

from itertools import islice
from typing import Annotated, NotRequired, cast

from pydantic import Field

from conditions.items import needs_new_items
from reactor.engine.events.feeds import feed_key
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.samples import Sampler
from reactor.insight.views import EventView, Timestamp, event_view
from reactor.operations.base import Call, operation, require_agreed, wait_until_stored
from reactor.operations.needs import NeedList, need_list
from reactor.operations.rule_summary import (
    ConfirmationNeeds,
    ConfirmationView,
    confirmation_view,
    in_words,
    review_of,
    shown_workspace,
)
from reactor.operations.runs import find_run
from reactor.operations.views import (
    BudgetView,
    MistakeView,
    RuleView,
    RunView,
    budget_view,
    current_run_view,
    has_words,
    mistake_views,
    next_times,
    rule_view,
    timestamp,
)
from reactor.permissions.ownership import (
    Role,
    owners_pause,
    pause_reason,
    require_may_run,
    require_no_owners_pause,
)
from reactor.rules.dump import dump_document
from reactor.runtime import Runtime
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.errors import Conflict
from reactor_core.event import Json, Reading

_LIST_BATCH_SIZE = 200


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
    needs: NotRequired[NeedList]
    definition: NotRequired[dict[str, Json]]
    yaml: NotRequired[str]
    confirmation: NotRequired[ConfirmationView | ConfirmationNeeds | None]
    fingerprint: NotRequired[str | None]
    """Of a suggestion. Send it when you accept, and no other text is accepted."""


@operation("GET", "/api/rules", Role.AGENT)
async def list_rules(
    call: Call,
    *,
    search: str = "",
    state: RuleState | None = None,
    session: str | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int, Field(ge=1)] | None = None,
) -> list[RuleView]:
    """The rules by name. Each word of `search` must be in the name, description or kind of source."""
    runtime, visibility = call.runtime, call.visibility()
    await runtime.needs.readiness.refresh()
    found = (
        live
        for _, live in sorted(runtime.registry.rules.items())
        if (not search or has_words(live, search))
        and (state is None or runtime.registry.state(live) is state)
        and (session is None or live.definition.provenance.session == session)
    )
    page = islice(found, offset, limit and offset + limit)
    views: list[RuleView] = []
    while batch := list(islice(page, _LIST_BATCH_SIZE)):
        views += map(visibility.rule, await _rule_views(runtime, batch))
    return views


async def _rule_views(runtime: Runtime, rules: list[LiveRule]) -> list[RuleView]:
    """With what the store knows: each rule's last run, and a reading from before the daemon's start."""
    latest = await runtime.reads.latest_runs([live.name for live in rules])
    times = await runtime.reads.latest_event_times([(live.channel, feed_key(live)) for live in rules])
    views = [rule_view(runtime, live, latest.get(live.name)) for live in rules]
    for live, view, time in zip(rules, views, times, strict=True):
        if time and not view["health"]["last_read_at"] and time >= live.definition.provenance.hears_since:
            view["health"]["last_read_at"] = rfc3339(time)
    return views


@operation("GET", "/api/rules/{name}", Role.AGENT)
async def rule_status(call: Call, name: str) -> RuleDetail:
    """One rule in full: its definition, source health, last reading, budget and cooldown."""
    runtime, now = call.runtime, clock.now()
    live = runtime.registry.get(name)
    rule, event = live.definition.rule, await call.history().last_event(live)
    needs = need_list(runtime, await runtime.needs.of_rule(name))
    suggested = runtime.registry.state(live) is RuleState.SUGGESTED
    view: RuleDetail = {
        **(await _rule_views(runtime, [live]))[0],
        "when": rule.source.describe(),
        "words": in_words(live),
        "workspace": shown_workspace(runtime, live),
        "next_times": [rfc3339(due) for due in next_times(runtime, live, 5)],
        "budget": budget_view(live.policy.budget, runtime.runs.ledger.spent(name, now)),
        "cooldown_until": timestamp(runtime.runs.queues[name].cooldown_ends("", now)),
        "last_event": event_view(event) if event else None,
        "needs": needs,
        "mistakes": mistake_views(each for each in runtime.registry.mistakes if each.rule == name),
        "definition": live.definition.document,
        "yaml": dump_document(live.definition.document),
        "confirmation": confirmation_view(runtime, live),
        "fingerprint": review_of(runtime, live).fingerprint if suggested else None,
    }
    return call.visibility().rule(view)


@operation("POST", "/api/rules/{name}/pause", Role.AGENT)
async def pause_rule(call: Call, name: str) -> RuleView:
    """Nothing fires, and waiting runs stay waiting, until the rule is resumed. A running one finishes."""
    live = call.own_rule(name)
    if not owners_pause(call.runtime.registry.pauses, name):
        call.runtime.registry.pause(live, pause_reason(call.caller.role))
    return rule_view(call.runtime, live, None)


@operation("POST", "/api/rules/{name}/resume", Role.AGENT)
async def resume_rule(call: Call, name: str) -> RuleView:
    """Ends a pause. Events that came during it start nothing, unless the pause was automatic."""
    registry = call.runtime.registry
    live = call.own_rule(name)
    if call.by_agent:
        require_no_owners_pause(registry.pauses, name)
    if name in registry.pauses:
        await registry.resume(live)
    elif registry.state(live) is RuleState.DISABLED:
        raise Conflict(f'"{name}" is not paused but disabled; set enabled: true in its definition')
    return rule_view(call.runtime, live, None)


class StartedRun(RunView):
    """A run that was started by hand. Under `for_each` it is the first, and `runs` has the ids of all."""

    runs: NotRequired[list[str]]


@operation("POST", "/api/rules/{name}/run", Role.AGENT)
async def run_rule(call: Call, name: str, payload: Json = None) -> StartedRun:
    """Runs the rule now, past its conditions but through its guards; by default with its last event."""
    runtime, now = call.runtime, clock.now()
    live = runtime.registry.get(name)
    if payload is not None:
        sample = Sampler(live).reading(payload)
        reading = Reading(sample.payload, {"ok": True, **sample.meta, "manual": True}, sample.entity)
    elif (source := live.definition.rule.source).is_schedule:
        tick = source.tick(int(now))
        reading = Reading(tick.payload, {**tick.meta, "manual": True})
    elif last := await call.history().last_event(live):
        reading = Reading(last.payload, {**last.meta, "manual": True}, last.entity)
    else:
        reading = Reading({}, {"manual": True})
    live = runtime.registry.get(name)
    require_agreed(runtime, live)
    if call.by_agent:
        require_no_owners_pause(runtime.registry.pauses, name)
        require_may_run(call.scope(), live.definition, with_payload=payload is not None)
    if reading.meta.get("ok") is False and needs_new_items(live.matcher.conditions):
        error = None if call.by_agent else reading.meta.get("error")  # It may quote what only the owner sees.
        raise Conflict(
            f"the last read of {name} failed{f' ({error})' if error else ''}, so it has no items to work on; "
            "wait for a good read, or give a payload"
        )
    runs = runtime.decider.run_now(live, reading, now)
    await wait_until_stored(runtime)
    view = cast(StartedRun, current_run_view(runtime, await find_run(runtime, runs[0].id)))
    if len(runs) > 1:
        view["runs"] = [run.id for run in runs]
    return call.visibility().run(view)
