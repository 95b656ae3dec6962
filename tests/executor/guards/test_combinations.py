"""Guards in combination with each other, with a pause, and with a clock that jumps."""

import pytest

from tests.support.guards import DispatcherHarness


def test_a_cooldown_drops_no_batch():
    harness = DispatcherHarness().rule(batch={"size": 2}, cooldown=60)
    for _ in range(6):
        harness.match()
    assert harness.blocked == {}


@pytest.mark.parametrize(
    "guards", [{"budget": {"runs_per_day": 1}}, {"cooldown": 3600}], ids=["budget", "cooldown"]
)
def test_replace_spares_the_run_under_way_if_the_new_one_cannot_start(guards):
    harness = DispatcherHarness().rule(overlap="replace", **guards)
    harness.match()
    harness.match()
    assert harness.replaced == []


def test_a_manual_run_of_a_paused_rule_is_not_held_by_a_waiting_retry():
    harness = DispatcherHarness().rule()
    harness.dispatcher.retry_later(harness.match(), harness.now + 2, harness.now)
    harness.dispatcher.configure("rule", harness.policies["rule"], harness.now, paused=True)
    harness.advance(60)
    manual = harness.match(manual=True)
    harness.finish(harness.started[-1])
    assert harness.started[-1] is manual


def test_a_cooldown_that_began_under_a_wrong_clock_lasts_no_longer_than_it_should():
    harness = DispatcherHarness().rule(cooldown=60)
    harness.now += 365 * 86400
    harness.finish(harness.match())
    harness.now -= 365 * 86400
    later = harness.match()
    harness.advance(120)
    assert later in harness.started


def test_the_ledger_forgets_days_long_past():
    harness = DispatcherHarness().rule()
    first_day = harness.now
    for _ in range(60):
        harness.finish(harness.match())
        harness.advance(86400)
    assert harness.ledger.spent("rule", first_day).runs == 0
