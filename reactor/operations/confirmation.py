"""Confirming or refusing an agent's rule that asks for more than the allow-list gives."""

from dataclasses import replace

from reactor.engine.live_rule import LiveRule
from reactor.operations.base import Call, operation
from reactor.operations.definitions import RemovedRule, discard
from reactor.operations.rule_summary import (
    ConfirmationView,
    DefinedRule,
    confirmation_view,
    defined_view,
    review_of,
)
from reactor.rules.definition import ConfirmationState
from reactor.runtime import Runtime
from reactor_core.errors import Conflict


@operation("GET", "/api/confirmations")
async def list_confirmations(call: Call) -> list[ConfirmationView]:
    """The rules that wait for the owner, each with its text, what it needs and its fingerprint."""
    rules = call.runtime.registry.rules
    return list(filter(None, (confirmation_view(call.runtime, rules[name]) for name in sorted(rules))))


@operation("POST", "/api/rules/{name}/confirm")
async def confirm_rule(call: Call, name: str, fingerprint: str) -> DefinedRule:
    """Lets the rule start. The fingerprint names the text that the owner saw, and no other is covered."""
    runtime, registry = call.runtime, call.runtime.registry
    definition = (live := _unconfirmed_rule(runtime, name)).definition
    review = review_of(runtime, live)
    if fingerprint != review.fingerprint:
        raise Conflict(f'"{name}" has changed since it was shown; read it again')
    registry.defined.put(replace(definition, provenance=replace(definition.provenance, grant=review.grant)))
    await registry.refresh(registry.defined.review(registry.served))
    return defined_view(runtime, name)


@operation("POST", "/api/rules/{name}/refuse")
async def refuse_rule(call: Call, name: str) -> RemovedRule:
    """Removes a rule that waits for confirmation."""
    _unconfirmed_rule(call.runtime, name)
    return await discard(call.runtime, name)


def _unconfirmed_rule(runtime: Runtime, name: str) -> LiveRule:
    live = runtime.registry.get(name)
    if live.definition.provenance.standing is not ConfirmationState.UNCONFIRMED:
        raise Conflict(f'"{name}" is {runtime.registry.state(live)}, and waits for no confirmation')
    return live
