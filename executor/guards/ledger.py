"""What each rule, and the daemon, has spent on each day; and whether more fits."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from executor.guards.config import DailyBudget
from executor.guards.policy import Policy
from executor.spend import BudgetSpent, Price, Reservation, Usage

DAEMON = ""
"""The account of all rules together."""
DAEMON_BUDGET = "the daemon's budget"
"""Each refusal by that account begins with these words."""
WAITS_FOR_BUDGET = "waits for the next day's budget (guards.on_budget)"
_DAILY_FIX = "raise it, or retry tomorrow"
_DAYS_KEPT = 14
_MIN_OUTPUT = 16  # Some providers refuse a smaller cap.


@dataclass(slots=True)
class Spend:
    """An account. Reservations count as spent, so a crash costs them. `held_*` is not yet settled."""

    runs: int = 0
    tokens: int = 0
    cost: float = 0.0
    held_tokens: int = 0
    held_cost: float = 0.0


class Ledger:
    """The daily accounts of runs, tokens and cost, and the budgets that limit them."""

    def __init__(
        self,
        zone: ZoneInfo,
        daemon_budget: DailyBudget,
        on_change: Callable[[str, str, Spend], None] = lambda day, rule, spend: None,
    ) -> None:
        self.zone = zone
        self.daemon_budget = daemon_budget
        self._on_change = on_change
        self._days: defaultdict[str, defaultdict[str, Spend]] = defaultdict(lambda: defaultdict(Spend))
        self._day, self._day_start, self._day_end = "", 0.0, 0.0

    def restore(self, day: str, rule: str, spend: Spend) -> None:
        self._days[day][rule] = spend

    def rename(self, old: str, new: str) -> None:
        """Adds a rule's accounts to those of another name."""
        for day, accounts in self._days.items():
            if spend := accounts.pop(old, None):
                pairs = zip(astuple(spend), astuple(accounts[new]), strict=True)
                accounts[new] = Spend(*map(sum, pairs))
                self._on_change(day, new, accounts[new])
                self._on_change(day, old, Spend())

    def day(self, now: float) -> str:
        if not self._day_start <= now < self._day_end:
            date = datetime.fromtimestamp(now, self.zone).date()
            midnight = datetime.combine(date, time(), self.zone)
            self._day = date.isoformat()
            # The days last seen, not the latest: a clock that jumps ahead may come back.
            self._days[self._day] = self._days.pop(self._day, defaultdict(Spend))
            for forgotten in list(self._days)[:-_DAYS_KEPT]:
                del self._days[forgotten]
            self._day_start, self._day_end = midnight.timestamp(), (midnight + timedelta(days=1)).timestamp()
        return self._day

    def day_ends(self, now: float) -> float:
        self.day(now)
        return self._day_end

    def spent(self, rule: str, now: float) -> Spend:
        return self._days[self.day(now)].get(rule) or Spend()

    def refusal(self, policy: Policy, now: float, *, new_run: bool = True) -> str | None:
        """Why no attempt may start, if a budget is used up. `runs_per_day` holds only for a `new_run`."""
        for budget, spend, key in self._accounts(policy, self.day(now)):
            if new_run and budget.runs_per_day is not None and spend.runs >= budget.runs_per_day:
                return _used_up(f"{key}.runs_per_day", budget.runs_per_day, spend.runs)
            if not policy.runs_agent:
                continue
            if (
                budget.tokens_per_day is not None
                and spend.tokens - spend.held_tokens >= budget.tokens_per_day
            ):
                return _used_up(f"{key}.tokens_per_day", budget.tokens_per_day, spend.tokens)
        return None

    def renews(self, policy: Policy, now: float) -> bool:
        """Whether a new day would end a refusal. A budget of 0 is no larger tomorrow."""
        return Ledger(self.zone, self.daemon_budget).refusal(policy, now) is None

    def renews_for_request(self, rule: str, refusal: str, now: float) -> bool:
        """Whether a new day has more room for a model request that `reserve` refused in these words."""
        spend = self.spent(DAEMON if DAEMON_BUDGET in refusal else rule, now)
        return refusal.endswith(_DAILY_FIX) and spend.tokens > 0

    def has_runs_left(self, policy: Policy, now: float) -> bool:
        if policy.budget.runs_per_day is None and self.daemon_budget.runs_per_day is None:
            return True
        accounts = self._accounts(policy, self.day(now))
        return all(
            limit.runs_per_day is None or spend.runs < limit.runs_per_day for limit, spend, _ in accounts
        )

    def limits_cost(self, policy: Policy) -> bool:
        return policy.budget.cost_per_day is not None or self.daemon_budget.cost_per_day is not None

    def count_run(self, rule: str, now: float, runs: int = 1) -> None:
        day = self.day(now)
        for account in (rule, DAEMON):
            spend = self._days[day][account]
            spend.runs += runs
            self._on_change(day, account, spend)

    def reserve(
        self, policy: Policy, run: Spend, input_bound: int, max_output: int, price: Price | None, now: float
    ) -> Reservation | None:
        """None means wait: the request is short only because of reservations that are still out."""
        day = self.day(now)
        output_now = output_later = float(max_output)
        for key, limit, used, held, weights in self._request_limits(policy, run, price, day):
            per_input, per_output = weights
            room = limit - used - input_bound * per_input
            if room + held < min(_MIN_OUTPUT, max_output) * per_output:
                advice = f"the next model request may need {input_bound:,} input tokens; "
                per_run = key.endswith("per_run")
                raise BudgetSpent(_used_up(key, limit, used - held, advice), per_run=per_run)
            if room < 0:
                output_now = -1
            if per_output:
                output_now = min(output_now, room / per_output)
                output_later = min(output_later, (room + held) / per_output)
        if int(output_now) < int(output_later):
            return None
        reservation = Reservation(input_bound, int(output_now), price, day, self.limits_cost(policy))
        self._charge(policy.rule, run, reservation, reservation.tokens, reservation.cost, holding=1)
        return reservation

    def settle(self, rule: str, run: Spend, reservation: Reservation, usage: Usage | None) -> None:
        tokens, cost = 0, 0.0
        if usage is not None:
            by_price = reservation.price.cost(usage.input, usage.output) if reservation.price else 0.0
            tokens = usage.tokens - reservation.tokens
            cost = (by_price if usage.cost is None else usage.cost) - reservation.cost
        self._charge(rule, run, reservation, tokens, cost, holding=-1)

    def hold(self, rule: str, run: Spend, reservation: Reservation) -> None:
        """Holds again what a restart, or a `settle` with None, had counted as spent."""
        self._charge(rule, run, reservation, 0, 0.0, holding=1)

    def _charge(self, rule: str, run: Spend, of: Reservation, tokens: int, cost: float, holding: int) -> None:
        accounts = self._days[of.day]
        for spend in (run, accounts[rule], accounts[DAEMON]):
            spend.tokens += tokens
            spend.cost = max(0.0, spend.cost + cost)
            spend.held_tokens += holding * of.tokens
            # Rounding must not leave a hold that nothing will release.
            spend.held_cost = spend.held_cost + holding * of.cost if spend.held_tokens else 0.0
        for account in (rule, DAEMON):
            self._on_change(of.day, account, accounts[account])

    def _accounts(self, policy: Policy, day: str) -> tuple[tuple[DailyBudget, Spend, str], ...]:
        accounts = self._days[day]
        return (
            (policy.budget, accounts[policy.rule], "guards.budget"),
            (self.daemon_budget, accounts[DAEMON], DAEMON_BUDGET),
        )

    def _request_limits(
        self, policy: Policy, run: Spend, price: Price | None, day: str
    ) -> Iterator[tuple[str, float, float, float, tuple[float, float]]]:
        """Each limit on a request: its key, size, use, held part, and what a token in and out counts."""
        if (per_run := policy.budget.tokens_per_run) is not None:
            yield "guards.budget.tokens_per_run", per_run, run.tokens, run.held_tokens, (1, 1)
        for budget, spend, key in self._accounts(policy, day):
            if budget.tokens_per_day is not None:
                yield f"{key}.tokens_per_day", budget.tokens_per_day, spend.tokens, spend.held_tokens, (1, 1)
            if budget.cost_per_day is not None:
                if price is None:
                    raise BudgetSpent(unknown_price(f"{key}.cost_per_day"), per_run=False)
                weights = price.cost(1, 0), price.cost(0, 1)
                yield f"{key}.cost_per_day", budget.cost_per_day, spend.cost, spend.held_cost, weights


def deferral(refusal: str) -> str:
    """Why a run waits, from the words in which a day's budget refused it."""
    return f"{WAITS_FOR_BUDGET}: {refusal.removesuffix(_DAILY_FIX)}raise it to go on sooner"


def unknown_price(key: str) -> str:
    return (
        f"{key} cannot be kept, since the model's price is unknown; "
        "set agent.price: {input: 0.5, output: 2} (US dollars for a million tokens)"
    )


def _used_up(key: str, limit: float, used: float, advice: str = "") -> str:
    fix = "raise it" if key.endswith("per_run") else _DAILY_FIX
    return f"{key} is {limit:,.10g} and {round(used, 4):,.10g} is used; {advice}{fix}"
