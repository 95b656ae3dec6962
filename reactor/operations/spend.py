"""What the rules have spent, from the accounts that the budgets keep."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from reactor.operations.base import Call, operation
from reactor.operations.periods import parse_moment
from reactor.operations.views import SpendView
from reactor.store.spend import SpendSum, spend_sums
from reactor_core import clock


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
    rule_count: int
    """How many rules have spent something."""
    rules: list[RuleSpend]
    days: list[DaySpend]


@operation("GET", "/api/spend")
async def spend_report(
    call: Call, *, since: str = "7d", limit: Annotated[int, Field(ge=1)] | None = None
) -> SpendReport:
    """Runs, tokens and cost by rule, most expensive first, and by day.

    `since` is a duration or a date. `limit` shortens `rules`, and nothing else.
    """
    runtime, now = call.runtime, clock.now()
    asked, oldest = (
        datetime.fromtimestamp(min(moment, now), runtime.zone).date().isoformat()
        for moment in (parse_moment(since, runtime.zone, now), now - runtime.settings.limits.history_time)
    )
    first_day = max(asked, oldest)
    by_rule, by_day = await spend_sums(runtime.home.database, first_day)
    return {
        "since": first_day,
        "pruned": asked < oldest,
        "total": _total(by_day),
        "rule_count": len(by_rule),
        "rules": [
            {"rule": rule, "runs": runs, "tokens": tokens, "cost": cost}
            for rule, runs, tokens, cost in by_rule[:limit]
        ],
        "days": [
            {"day": day, "runs": runs, "tokens": tokens, "cost": cost} for day, runs, tokens, cost in by_day
        ],
    }


def _total(sums: Sequence[SpendSum]) -> SpendView:
    return {
        "runs": sum(each.runs for each in sums),
        "tokens": sum(each.tokens for each in sums),
        "cost": round(sum(each.cost for each in sums), 6),
    }
