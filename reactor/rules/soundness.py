"""Faults of a rule that show only beside the daemon's settings."""

from executor.agents.base import BACKENDS
from executor.agents.options import ModelDefaults
from executor.guards.ledger import unknown_price
from reactor.rules.schema import Rule


def unkept_promise(rule: Rule, models: ModelDefaults) -> str | None:
    """A limit that the rule states and that could not be held."""
    if rule.guards.budget.cost_per_day is None or not (rule.agent.model or models.model):
        return None
    if BACKENDS[rule.agent.backend]().tariff(rule.agent, models) is None:
        return unknown_price("guards.budget.cost_per_day")
    return None
