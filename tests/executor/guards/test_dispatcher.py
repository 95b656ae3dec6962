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
    yard = DispatcherHarness().rule(overlap=overlap)
    tickets = [yard.match(recurs=recurs) for _ in range(3)]
    assert yard.started == tickets[:1]
    for ticket in yard.started:
        yard.finish(ticket)
    assert yard.started == [tickets[index] for index in started]
    assert yard.blocked == {tickets[index]: reason for index, reason in blocked.items()}
    assert set(yard.replaced) == ({tickets[0]} if overlap == "replace" else set())


def test_keys_have_their_own_overlap_and_cooldown():
    yard = DispatcherHarness().rule(cooldown="10m")
    first, other, again = yard.match(lane="a"), yard.match(lane="b"), yard.match(lane="a")
    yard.finish(first)
    assert yard.started == [first, other]
    yard.advance(600)
    assert yard.started == [first, other, again]


def test_cooldown_skips_a_recurring_match_and_defers_the_newest_of_each_file():
    yard = DispatcherHarness().rule(cooldown="10m")
    yard.finish(yard.match())
    tick = yard.match(recurs=True)
    old, other, new = yard.match(entity="a"), yard.match(entity="b"), yard.match(entity="a")
    yard.advance(599)
    assert yard.blocked == {tick: "cooldown", old: "superseded"}
    assert len(yard.started) == 1
    yard.advance(1)
    yard.finish(other)
    yard.advance(600)
    assert yard.started[1:] == [other, new]


def test_the_end_of_an_edge_is_not_held_up_by_cooldown():
    yard = DispatcherHarness().rule(cooldown="10m", on_cooldown="skip")
    yard.finish(yard.match())
    assert yard.match(clearing=True).stage is Stage.RUNNING


def test_the_run_budget_renews_at_midnight_in_the_configured_zone():
    yard = DispatcherHarness("Asia/Shanghai").rule(overlap="parallel", budget={"runs_per_day": 1})
    yard.match()
    yard.advance(16 * 3600 - 1)
    assert yard.blocked[yard.match()] == "budget"
    yard.advance(1)
    assert yard.match().stage is Stage.RUNNING


def test_a_waiting_approval_holds_no_slot_and_expires():
    yard = DispatcherHarness(runs=1).rule(high=True, approval_timeout="1h")
    ignored, wanted = yard.match(), yard.match()
    yard.approve(wanted)
    yard.advance(3600)
    assert (yard.started, yard.blocked) == ([wanted], {ignored: "expired"})


def test_a_recurring_match_asks_once_at_a_time():
    yard = DispatcherHarness().rule(high=True)
    first, second = yard.match(recurs=True), yard.match(recurs=True)
    assert (yard.asked, yard.blocked) == ([first], {second: "overlap"})


def test_a_retry_keeps_its_place_but_frees_its_slot():
    yard = DispatcherHarness(runs=1).rule().rule("other")
    first, second, other = yard.match(), yard.match(), yard.match("other")
    yard.dispatcher.rest(first, yard.now + 2)
    yard.dispatcher.pump(yard.now)
    yard.finish(other)
    yard.advance(2)
    yard.finish(first)
    assert yard.started == [first, other, first, second]


def test_one_busy_rule_leaves_slots_for_the_others():
    yard = DispatcherHarness().rule(overlap="parallel").rule("other")
    for _ in range(500):
        yard.match()
    assert yard.match("other").stage is Stage.RUNNING
    assert len(yard.started) <= 64


def test_agents_take_turns_in_their_own_few_slots():
    yard = DispatcherHarness().rule(overlap="parallel", agent=True).rule("late", agent=True).rule("plain")
    eager = [yard.match() for _ in range(10)]
    late, plain = yard.match("late"), yard.match("plain")
    yard.finish(eager[0])
    assert yard.started == [*eager[:3], plain, late]


def test_debounce_waits_for_quiet_but_no_longer_than_its_maximum():
    yard = DispatcherHarness().rule(debounce={"wait": "10s", "max_wait": "25s"})
    ticket = yard.match()
    for _ in range(3):
        yard.advance(8)
        assert yard.match() is ticket
    assert not yard.started
    yard.advance(1)
    assert yard.started == [ticket]


def test_a_batch_closes_by_size_or_by_time():
    yard = DispatcherHarness().rule(batch={"size": 3, "wait": "1m"}, overlap="parallel")
    full, *_, rest = [yard.match(entity=str(n)) for n in range(4)]
    assert (yard.started, full.gathered) == ([full], 3)
    yard.advance(60)
    assert yard.started == [full, rest]


def test_outside_active_hours_a_tick_is_skipped_and_a_one_time_match_waits():
    yard = DispatcherHarness().rule(active={"hours": "9-17"})
    tick, event = yard.match(recurs=True), yard.match()
    yard.advance(9 * 3600 - 1)
    assert (yard.started, yard.blocked) == ([], {tick: "inactive"})
    yard.advance(1)
    assert yard.started == [event]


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
