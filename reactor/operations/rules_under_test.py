"""Which rules a caller may try out, on whose events, and how much of their work it is shown."""

from copy import copy
from dataclasses import replace
from pathlib import Path

from executor.attempt.executor import Executor
from reactor.engine.live_rule import LiveRule
from reactor.insight import history
from reactor.insight.offline import as_served, chosen
from reactor.insight.pacing import Steps, pace
from reactor.operations.base import Call, Role
from reactor.operations.definitions import load_sound, provenance_of
from reactor.permissions.ownership import owns_workflow, seat_of
from reactor.rules.definition import ConfirmationState
from reactor_core.errors import InvalidInput, NotFound


def own_live_rule(call: Call, name: str) -> LiveRule:
    if call.caller.role is Role.OWNER:
        return call.runtime.registry.get(name)
    if (live := call.runtime.registry.rules.get(name)) and seat_of(call).owns(live):
        return live
    raise NotFound(f'you have no rule "{name}"')


def donors_for(call: Call) -> history.Donors:
    """Events hold other people's data, so an agent sees only those of its own accepted rules."""
    rules = call.runtime.registry.rules
    if call.caller.role is Role.OWNER:
        return history.Donors(dict(rules))
    seat = seat_of(call)
    accepted = (
        live for live in rules.values() if live.definition.provenance.standing is ConfirmationState.ACCEPTED
    )
    return history.Donors({live.name: live for live in accepted if seat.owns(live)})


async def subjects(
    call: Call, name: str | None, text: str | None, file: str, base: Path | None
) -> list[LiveRule]:
    if not text:
        if name is None:
            raise InvalidInput('give a live rule\'s "name", or the "text" of a draft')
        return [own_live_rule(call, name)]
    runtime = call.runtime
    loaded = await load_sound(runtime, text, file)
    workflows = dict(runtime.registry.workflows)
    draft = as_served(loaded, provenance_of(call, base))
    workflows |= draft.workflows
    starts_agent, drafts = Executor(runtime.services, runtime.settings.models).starts_agent, []

    def prepare() -> Steps:
        for each in chosen(draft.rules, name, file):
            drafts.append(LiveRule(draft.rules[each], workflows, starts_agent, runtime.zone))
            yield

    await pace(prepare())
    return drafts


def as_shown(call: Call, rule: LiveRule) -> LiveRule:
    """Without the steps inside the workflows of others."""
    known, shown = call.runtime.registry.workflows, copy(rule)
    hidden = {name for name in rule.plan.workflows if name in known and not owns_workflow(call, known[name])}
    shown.plan = replace(rule.plan, workflows={**rule.plan.workflows, **dict.fromkeys(hidden, ())})
    return shown
