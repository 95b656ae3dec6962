from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from executor.guards.config import Guards
from executor.guards.hours import Active
from executor.guards.policy import Stage
from tests.support.guards import DispatcherHarness


@pytest.mark.parametrize(
    ("overlap", "recurs", "started", "blocked"),
    [
        (None, False, [0, 1, 2], {}),
        (None, True, [0], {1: "overlap", 2: "overlap"}),
        ("queue", True, [0, 1, 2], {}),
        ("skip", False, [0], {1: "overlap", 2: "overlap"}),
        ("latest", False, [0, 2], {1: "superseded"}),
        ("replace", False, [0, 2], {1: "superseded"}),
    ],
)
def test_overlap_decides_what_follows_a_run_under_way(overlap, recurs, started, blocked):
    harness = DispatcherHarness().rule(overlap=overlap)
    entries = [harness.match(recurs=recurs) for _ in range(3)]
    assert harness.started == entries[:1]
    for entry in harness.started:
        harness.finish(entry)
    assert harness.started == [entries[index] for index in started]
    assert harness.blocked == {entries[index]: reason for index, reason in blocked.items()}
    assert set(harness.replaced) == ({entries[0]} if overlap == "replace" else set())


def test_keys_have_their_own_overlap_and_cooldown():
    harness = DispatcherHarness().rule(cooldown="10m")
    first, other, again = harness.match(lane="a"), harness.match(lane="b"), harness.match(lane="a")
    harness.finish(first)
    assert harness.started == [first, other]
    harness.advance(600)
    assert harness.started == [first, other, again]


def test_cooldown_skips_a_recurring_match_and_defers_the_newest_of_each_file():
    harness = DispatcherHarness().rule(cooldown="10m")
    harness.finish(harness.match())
    tick = harness.match(recurs=True)
    old, other, new = harness.match(entity="a"), harness.match(entity="b"), harness.match(entity="a")
    harness.advance(599)
    assert harness.blocked == {tick: "cooldown", old: "superseded"}
    assert len(harness.started) == 1
    harness.advance(1)
    harness.finish(other)
    harness.advance(600)
    assert harness.started[1:] == [other, new]


def test_the_end_of_an_edge_is_not_held_up_by_cooldown():
    harness = DispatcherHarness().rule(cooldown="10m", on_cooldown="skip")
    harness.finish(harness.match())
    assert harness.match(clearing=True).stage is Stage.RUNNING


def test_the_run_budget_renews_at_midnight_in_the_configured_zone():
    harness = DispatcherHarness("Asia/Shanghai").rule(overlap="parallel", budget={"runs_per_day": 1})
    harness.match()
    harness.advance(16 * 3600 - 1)
    assert harness.blocked[harness.match()] == "budget"
    harness.advance(1)
    assert harness.match().stage is Stage.RUNNING


def test_a_waiting_approval_holds_no_slot_and_expires():
    harness = DispatcherHarness(runs=1).rule(high=True, approval_timeout="1h")
    ignored, wanted = harness.match(), harness.match()
    harness.approve(wanted)
    harness.advance(3600)
    assert (harness.started, harness.blocked) == ([wanted], {ignored: "expired"})


def test_a_recurring_match_asks_once_at_a_time():
    harness = DispatcherHarness().rule(high=True)
    first, second = harness.match(recurs=True), harness.match(recurs=True)
    assert (harness.asked, harness.blocked) == ([first], {second: "overlap"})


def test_a_retry_keeps_its_place_but_frees_its_slot():
    harness = DispatcherHarness(runs=1).rule().rule("other")
    first, second, other = harness.match(), harness.match(), harness.match("other")
    harness.dispatcher.retry_later(first, harness.now + 2, harness.now)
    harness.finish(other)
    harness.advance(2)
    harness.finish(first)
    assert harness.started == [first, other, first, second]


def test_one_busy_rule_leaves_slots_for_the_others():
    harness = DispatcherHarness().rule(overlap="parallel").rule("other")
    for _ in range(500):
        harness.match()
    assert harness.match("other").stage is Stage.RUNNING
    assert len(harness.started) <= 64


def test_agents_take_turns_in_their_own_few_slots():
    harness = DispatcherHarness().rule(overlap="parallel", agent=True).rule("late", agent=True).rule("plain")
    eager = [harness.match() for _ in range(10)]
    late, plain = harness.match("late"), harness.match("plain")
    harness.finish(eager[0])
    assert harness.started == [*eager[:3], plain, late]


def test_debounce_waits_for_quiet_but_no_longer_than_its_maximum():
    harness = DispatcherHarness().rule(debounce={"wait": "10s", "max_wait": "25s"})
    entry = harness.match()
    for _ in range(3):
        harness.advance(8)
        assert harness.match() is entry
    assert not harness.started
    harness.advance(1)
    assert harness.started == [entry]


def test_a_batch_closes_by_size_or_by_time():
    harness = DispatcherHarness().rule(batch={"size": 3, "wait": "1m"}, overlap="parallel")
    full, *_, rest = [harness.match(entity=str(n)) for n in range(4)]
    assert (harness.started, full.gathered) == ([full], 3)
    harness.advance(60)
    assert harness.started == [full, rest]


def test_outside_active_hours_a_tick_is_skipped_and_a_one_time_match_waits():
    harness = DispatcherHarness().rule(active={"hours": "9-17"})
    tick, event = harness.match(recurs=True), harness.match()
    harness.advance(9 * 3600 - 1)
    assert (harness.started, harness.blocked) == ([], {tick: "inactive"})
    harness.advance(1)
    assert harness.started == [event]


@pytest.mark.parametrize(
    ("keys", "now", "opens"),
    [
        ({"hours": "09:00-18:00", "days": "mon-fri"}, "2027-01-08T18:00", "2027-01-11T09:00"),
        ({"hours": "22:00-06:00", "days": ["Friday"]}, "2027-01-09T05:59", "2027-01-09T05:59"),
        ({"hours": "22:00-06:00", "days": "fri"}, "2027-01-08T05:00", "2027-01-08T22:00"),
        ({"days": "sat-mon"}, "2027-01-05T00:00", "2027-01-09T00:00"),
        ({"days": "Weekends"}, "2027-01-05T00:00", "2027-01-09T00:00"),
        ({"hours": "9-17"}, "2027-03-27T20:00", "2027-03-28T09:00"),
    ],
)
def test_active_hours_open_by_the_local_clock(keys, now, opens):
    zone = ZoneInfo("Europe/Berlin")
    at = [datetime.fromisoformat(text).replace(tzinfo=zone).timestamp() for text in (now, opens)]
    assert Active(**keys).opens(at[0], zone) == at[1]


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"active": {"hours": "9am-5pm"}}, "09:00-18:00"),
        ({"active": {"days": "mon-fry"}}, 'did you mean "fri"'),
        ({"debounce": "5s", "batch": {}}, "not both"),
        ({"on_cooldown": "defer"}, "needs a cooldown"),
    ],
)
def test_unclear_guards_are_refused_with_the_fix(keys, fix):
    with pytest.raises(ValidationError, match=fix):
        Guards(**keys)
