"""What a run takes along, and how its progress comes back."""

from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.guards.config import Budget, DailyBudget, Guards
from executor.guards.ledger import Ledger, Spend
from executor.guards.policy import Policy
from executor.outcome import Checkpoint, Finished
from executor.spend import BudgetSpent, Price, Usage

pytest.importorskip("temporalio", reason="needs the temporal extra")
from reactor.remote.allowance import Allowance, AllowanceLedger, reserve_allowance
from reactor.remote.messages import CheckpointDelta, Report, pack, unpack

seeded = settings(derandomize=True, database=None, deadline=None)
prices = st.builds(Price, input=st.sampled_from([0, 0.3, 3]), output=st.sampled_from([0, 1.1, 15]))
requests = st.lists(st.tuples(st.integers(1, 9000), st.integers(1, 4000), st.booleans()), max_size=30)


@seeded
@given(st.integers(1, 60_000), st.integers(0, 150_000), st.floats(0, 0.5), prices, prices, requests)
def test_workers_stay_within_the_budgets_whatever_their_price(per_run, per_day, cost, ours, theirs, asked):
    ledger = Ledger(ZoneInfo("UTC"), DailyBudget(tokens_per_day=per_day))
    policy = Policy("r", Guards(), Budget(tokens_per_run=per_run, cost_per_day=cost), starts_agent=True)
    dispatched = []
    for run in (Spend(), Spend(), Spend()):
        with suppress(BudgetSpent):
            if reservation := reserve_allowance(ledger, policy, run, ours, 0):
                dispatched.append(
                    (
                        run,
                        reservation,
                        AllowanceLedger(
                            Allowance(
                                tokens=reservation.tokens, cost=reservation.cost, tokens_per_run=per_run
                            )
                        ),
                    )
                )
    for run, reservation, worker_ledger in dispatched:
        for size, most, answered in asked:
            with suppress(BudgetSpent):
                worker_ledger.settle(
                    worker_ledger.reserve(size, most, theirs), Usage(size // 2) if answered else None
                )
        ledger.settle("r", run, reservation, worker_ledger.spent)
        assert run.tokens <= per_run
    spent = ledger.spent("r", 0)
    assert sum(worker_ledger.spent.tokens for *_, worker_ledger in dispatched) == spent.tokens <= per_day
    assert spent.cost <= cost + 1e-9 and spent.held_tokens == 0


places = st.sampled_from(["actions.0", "actions.1", "verify", "round"])
records = st.builds(Finished, st.sampled_from("ab"), st.none() | st.text(max_size=3) | st.integers())
checkpoints = st.builds(Checkpoint, st.none() | st.floats(0, 2e9), st.dictionaries(places, records))


@seeded
@given(checkpoints, checkpoints)
def test_a_checkpoint_arrives_whole_though_only_its_change_travels(old, new):
    advance = unpack(Report, pack(Report(1, advance=CheckpointDelta.between(old, new)))).advance
    assert advance.after(old) == new
    assert all(old.finished.get(place) != done for place, done in advance.changed.finished.items())
