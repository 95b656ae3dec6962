"""A rule whose target is down slows its queue, and is back at full speed after one success."""

import pytest

from executor.guards.policy import Stage
from tests.support.guards import MONDAY, DispatcherHarness


class Target(DispatcherHarness):
    """Ends each attempt at once, as the runner would with one retry. `is_down` judges an entry."""

    def __init__(self, is_down, retry_after=None):
        super().__init__()
        self.is_down, self.retry_after = is_down, retry_after
        self.tried, self.failed, self.succeeded = [], [], {}

    def on_start(self, entry, now):
        self.tried.append(now - MONDAY)
        self.timer_queue.add(now, lambda now: self.end(entry, now))

    def end(self, entry, now):
        if not self.is_down(entry, now - MONDAY):
            self.succeeded[entry] = now - MONDAY
            self.dispatcher.note_answer(entry, now)
            self.finish(entry)
            return
        self.dispatcher.note_failure(entry, self.retry_after, now)
        if entry.retries:
            self.failed.append(entry)
            self.finish(entry)
        else:
            self.dispatcher.retry_later(entry, now + max(2, self.retry_after or 0), now)


@pytest.mark.parametrize(("overlap", "keys"), [("queue", 1), ("parallel", 1), ("queue", 50), ("queue", 1000)])
def test_five_minutes_of_outage_cost_few_of_a_thousand_events(overlap, keys):
    target = Target(lambda entry, time: time < 300).rule(overlap=overlap)
    for number in range(1000):
        target.match(lane=str(number % keys))
        target.advance(0.29)
    assert "attempts in a row failed" in target.outages["rule"]
    target.advance(40)
    assert len(target.failed) <= 10
    assert len(target.succeeded) + len(target.failed) == 1000
    assert target.outages == {"rule": None}


def test_a_long_outage_is_tried_every_five_minutes_and_at_once_when_a_person_asks():
    target = Target(lambda entry, time: True).rule()
    for _ in range(500):
        target.match()
    target.advance(8 * 3600)
    assert target.tried[-1] - target.tried[-2] == 300
    before = len(target.tried)
    for _ in range(20):
        target.match(manual=True)
    target.advance(0)
    assert len(target.tried) == before + 1


def test_one_bad_event_slows_nothing():
    target = Target(lambda entry, time: entry.entity == "bad").rule()
    target.match(entity="bad")
    good = target.match()
    target.advance(2)
    assert (target.succeeded, target.outages) == ({good: 2}, {})


@pytest.mark.parametrize("down", [1, 3])
def test_keys_whose_targets_are_down_slow_no_other_key(down):
    target = Target(lambda entry, time: entry.lane != "up").rule()
    for number in range(100):
        target.match(lane=str(number % down))
    for _ in range(300):
        other = target.match(lane="up")
        assert other.stage is Stage.RUNNING
        target.advance(1)
    assert len(target.failed) <= 10


@pytest.mark.parametrize(("lane", "starts_at"), [("a", 600), ("b", 60)])
def test_the_wait_that_a_target_asks_for_also_holds_the_other_runs(lane, starts_at):
    target = Target(lambda entry, time: time == 0, retry_after=600).rule(overlap="parallel")
    target.match(lane="a")
    target.advance(1)
    other = target.match(lane=lane, manual=True)
    target.advance(600)
    assert (target.succeeded[other], target.failed) == (starts_at, [])


def test_only_a_wait_that_holds_other_runs_for_long_is_reported():
    nightly = Target(lambda entry, time: True).rule()
    for _ in range(5):
        nightly.match(recurs=True)
        nightly.advance(86400)
    assert (len(nightly.failed), nightly.outages) == (5, {})
    for seconds, outages in ((10, {}), (3600, {"rule": "the rule's target has asked for a wait of 1h"})):
        limited = Target(lambda entry, time: time == 0, retry_after=seconds).rule()
        limited.match(), limited.match()
        limited.advance(0)
        assert limited.outages == outages
        limited.advance(seconds)
        assert (len(limited.succeeded), limited.outages.get("rule")) == (2, None)


def test_an_edit_of_the_rule_ends_the_slowdown():
    target = Target(lambda entry, time: time < 100).rule()
    entries = [target.match() for _ in range(50)]
    target.advance(100)
    target.rule().advance(0)
    assert (target.succeeded[entries[-1]], target.outages) == (100, {"rule": None})
