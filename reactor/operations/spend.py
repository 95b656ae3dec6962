"""What the rules have spent, from the accounts that the budgets keep."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from typing_extensions import TypedDict

from executor.guards.ledger import DAEMON
from reactor.operations.base import Call, operation
from reactor.operations.periods import parse_moment
from reactor.operations.views import SpendView
from reactor_core import clock

_Amount = tuple[int, int, float]


class RuleSpend(SpendView):
    """What one rule has spent in the whole period."""

    rule: str


class DaySpend(SpendView):
    """What all rules have spent on one day."""

    day: str


class SpendReport(TypedDict):
    """The spend of whole days in the daemon's time zone, from the day `since` until today.

    `pruned` says that an earlier day was asked for, which lies past `limits.history_time`.
    """

    since: str
    pruned: bool
    total: SpendView
    rules: list[RuleSpend]
    days: list[DaySpend]


@operation("GET", "/api/spend")
async def spend_report(call: Call, *, since: str = "7d") -> SpendReport:
    """Runs, tokens and cost by rule, dearest first, and by day. `since` is a duration or a date."""
    runtime, now = call.runtime, clock.now()
    asked, oldest = (
        datetime.fromtimestamp(min(moment, now), runtime.zone).date().isoformat()
        for moment in (parse_moment(since, runtime.zone, now), now - runtime.settings.limits.history_time)
    )
    first_day = max(asked, oldest)
    by_rule, by_day = defaultdict[str, list[_Amount]](list), defaultdict[str, list[_Amount]](list)
    for day, rule, runs, tokens, cost in await runtime.reads.spend(first_day):
        if rule != DAEMON and (runs or tokens or cost):
            by_rule[rule].append((runs, tokens, cost))
            by_day[day].append((runs, tokens, cost))
    rules: list[RuleSpend] = [{"rule": rule, **_sum(amounts)} for rule, amounts in by_rule.items()]
    rules.sort(key=lambda each: (-each["cost"], -each["tokens"], -each["runs"], each["rule"]))
    return {
        "since": first_day,
        "pruned": asked < oldest,
        "total": _sum([amount for amounts in by_day.values() for amount in amounts]),
        "rules": rules,
        "days": [{"day": day, **_sum(by_day[day])} for day in sorted(by_day)],
    }


def _sum(amounts: Sequence[_Amount]) -> SpendView:
    return {
        "runs": sum(runs for runs, _, _ in amounts),
        "tokens": sum(tokens for _, tokens, _ in amounts),
        "cost": round(sum(cost for _, _, cost in amounts), 6),
    }
