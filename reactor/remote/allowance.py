"""The part of the budgets that a run may spend on a worker.

The daemon reserves it in its own ledger, and the worker spends it from a ledger of its own.
"""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from executor.guards.config import Budget, DailyBudget, Guards
from executor.guards.ledger import Ledger, Spend
from executor.guards.policy import Policy
from executor.spend import FREE, BudgetSpent, Price, Reservation, Usage

_NOW = 0.0  # An allowance belongs to the day on which it was reserved, however long its run takes.


@dataclass(frozen=True, slots=True, kw_only=True)
class Allowance:
    """What a run may spend on a worker. The names of its fields are stored and sent to workers."""

    tokens: int = 0
    cost: float | None = None
    """None where no budget limits the cost."""
    tokens_per_run: int | None = None
    tokens_before: int = 0
    """What the run's earlier attempts used."""
    refusal: str = ""
    """Why there is nothing to spend."""


def reserve_allowance(
    ledger: Ledger, policy: Policy, run: Spend, price: Price | None, now: float
) -> Reservation | None:
    """Reserves all that the run may still use. None means wait, as for `Ledger.reserve`."""
    wanted = policy.budget.tokens_per_run or 0
    if price is None:
        return ledger.reserve(policy, run, 0, wanted, None, now)

    def available(tokens: int, price: Price) -> Reservation | None:
        if found := ledger.reserve(policy, run, 0, tokens, price, now):
            ledger.settle(policy.rule, run, found, Usage())
        return found

    # Tokens and money are measured apart, since most tokens cost far less than the highest price.
    if (tokens := available(wanted, FREE)) is None:
        return None
    if (money := available(tokens.output, Price(input=0, output=max(price.input, price.output)))) is None:
        return None
    average = Price(input=0, output=money.cost * 1_000_000 / tokens.output)
    return ledger.reserve(policy, run, 0, tokens.output, average, now)


class AllowanceLedger:
    """The worker's ledger for one run. It refuses a model request that the allowance does not cover."""

    def __init__(self, allowance: Allowance) -> None:
        budget = Budget(
            tokens_per_run=allowance.tokens_per_run,
            tokens_per_day=allowance.tokens,
            cost_per_day=allowance.cost,
        )
        self._allowance = allowance
        self._ledger = Ledger(ZoneInfo("UTC"), DailyBudget())
        self._policy = Policy("run", Guards(), budget, starts_agent=True)
        self._run = Spend(tokens=allowance.tokens_before)

    @property
    def spent(self) -> Usage:
        """What the run has used, with the reservations that are not settled yet."""
        return Usage(self._run.tokens - self._allowance.tokens_before, cost=self._run.cost)

    def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation | None:
        try:
            return self._ledger.reserve(self._policy, self._run, input_bound, max_output, price, _NOW)
        except BudgetSpent as spent:
            if spent.per_run:
                raise
            why = f"the worker was given what was left of the day's budgets, and counting from that, {spent}"
            raise BudgetSpent(self._allowance.refusal or why, per_run=False) from None

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        self._ledger.settle(self._policy.rule, self._run, reservation, usage)
