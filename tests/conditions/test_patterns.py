from hypothesis import given
from hypothesis import strategies as st

from conditions.matcher import Signal
from tests.support.conditions import FAILED, RuleDriver, leaf, seeded

NONE, FIRE, CLEAR = Signal.NONE, Signal.FIRE, Signal.CLEAR
HIGH = leaf("$.load", "gt", 90)
HOT, COOL = {"load": 95}, {"load": 10}


def test_an_edge_fires_when_the_match_begins_and_clears_when_it_ends():
    driver = RuleDriver(HIGH, trigger="edge")
    assert [driver.see(each).signal for each in (HOT, HOT, COOL, COOL, HOT)] == [
        FIRE,
        NONE,
        CLEAR,
        NONE,
        FIRE,
    ]
    assert driver.writes == 3


def test_an_unknown_verdict_neither_begins_nor_clears_an_edge():
    driver = RuleDriver({"not": HIGH}, trigger="edge")
    readings = [(None, FAILED), (COOL, None), (None, FAILED), (COOL, None)]
    assert [driver.see(*reading).signal for reading in readings] == [NONE, FIRE, NONE, NONE]


def test_a_baseline_reading_begins_no_edge():
    driver = RuleDriver(HIGH, trigger="edge")
    assert [driver.see(HOT, baseline=baseline).signal for baseline in (True, False)] == [NONE, FIRE]


def test_tuning_a_value_keeps_an_edge_and_another_path_resets_it():
    driver = RuleDriver(HIGH, trigger="edge")
    driver.see(HOT)
    driver.edit(leaf("load", "gt", 80), trigger="edge")
    assert driver.see(HOT).signal is NONE
    driver.edit(leaf("heat", "gt", 80), trigger="edge")
    assert driver.see({"heat": 99}).signal is FIRE


def test_for_fires_once_from_its_timer_with_the_latest_event():
    driver = RuleDriver(HIGH, for_="30m", keep_previous=True)
    driver.see(HOT, at=0)
    assert driver.see({"load": 99}, at=600).signal is NONE
    assert driver.wake_at() == 1800
    assert driver.wake(1799).signal is NONE
    decision = driver.wake(1800)
    assert (decision.signal, decision.one_time, decision.event.payload) == (FIRE, True, {"load": 99})
    assert (decision.verdicts[0].actual, decision.variables) == (99, {"previous": HOT})
    assert driver.wake_at() is None
    assert driver.see(HOT, at=9000).signal is NONE


def test_a_failed_read_pauses_for_without_starting_it_again():
    driver = RuleDriver(HIGH, for_=60)
    driver.see(HOT, at=0)
    driver.see(None, FAILED, at=30)
    assert driver.wake_at() is None
    assert driver.see(HOT, at=70).signal is FIRE


def test_for_does_not_fire_on_an_event_that_an_edit_has_ruled_out():
    driver = RuleDriver(HIGH, for_=60)
    driver.see(HOT)
    driver.edit(leaf("$.load", "gt", 99), for_=60)
    assert driver.wake(60).signal is NONE
    assert driver.stored == {}


def test_for_carries_what_was_added():
    driver = RuleDriver(leaf("$", "added"), for_=60)
    driver.fires([1], [1, 2])
    assert driver.wake(60).variables == {"added": [2]}


def test_count_uses_up_the_matches_that_it_fires_on():
    driver = RuleDriver(HIGH, count=3, within=60)
    fired = [at for at in (0, 10, 60, 61, 62, 63, 64) if driver.see(HOT, at=at).signal is FIRE]
    assert fired == [61, 64]
    assert driver.stored == {}


def test_count_with_an_edge_rests_until_the_rate_falls():
    driver = RuleDriver(HIGH, count=2, within=60, trigger="edge")
    assert [driver.see(HOT, at=at).signal for at in (0, 1, 2, 3)] == [NONE, FIRE, NONE, NONE]
    assert driver.wake_at() == 62
    assert driver.wake(62).signal is CLEAR
    assert driver.wake_at() is None
    assert driver.see(HOT, at=62.5).signal is FIRE


def test_silence_fires_once_and_again_only_after_a_match():
    driver = RuleDriver(HIGH, silence=60)
    driver.begin(at=0)
    driver.see(COOL, at=30)
    driver.begin(at=40)
    decision = driver.wake(60)
    assert (decision.signal, decision.event) == (FIRE, None)
    driver.begin(at=70)
    driver.see(COOL, at=80)
    assert driver.wake_at() is None
    assert driver.see(HOT, at=100).signal is NONE
    assert driver.wake_at() == 160


def test_silence_with_an_edge_clears_when_events_return():
    driver = RuleDriver(silence=60, trigger="edge")
    driver.begin()
    driver.wake(60)
    assert [driver.see({}, meta).signal for meta in (FAILED, None, None)] == [NONE, CLEAR, NONE]


def test_silence_with_a_key_listens_for_each_value_that_it_has_heard():
    driver = RuleDriver(silence=60, key="$.host")
    driver.begin()
    driver.see({"host": "a"}, at=1)
    driver.see({"host": "b"}, at=50)
    assert [driver.wake_at(entity) for entity in ("", "a", "b")] == [None, 61, 110]
    assert driver.wake(61, "a").variables == {"key": "a"}
    assert driver.stored.keys() == {"b"}


def test_any_file_of_a_folder_breaks_its_silence():
    driver = RuleDriver(silence=60)
    driver.begin()
    driver.see("text", at=50, entity="backups/monday.tar")
    assert (driver.wake_at(), len(driver.stored)) == (110, 1)


timelines = st.lists(st.tuples(st.integers(1, 7), st.booleans()), max_size=14)


def play(driver, timeline):
    """Gives the (time, matches) of each reading, and the (time, signal) of each signal."""
    now, readings, signals = 0, [], []
    driver.begin()
    for gap, hot in [*timeline, (100, False)]:
        now += gap
        while (due := driver.wake_at()) is not None and due <= now:
            signals.append((due, driver.wake(due).signal))
        readings.append((now, hot))
        signals.append((now, driver.see(HOT if hot else COOL, at=now).signal))
    return readings, [each for each in signals if each[1] is not NONE]


@seeded(100)
@given(timelines)
def test_for_fires_and_clears_once_in_each_long_enough_match(timeline):
    readings, signals = play(RuleDriver(HIGH, for_=8, trigger="edge"), timeline)
    expected, began = [], None
    for time, hot in readings:
        if hot:
            began = began or time
        elif began:
            expected += [(began + 8, FIRE), (time, CLEAR)] if time - began >= 8 else []
            began = None
    assert signals == expected


@seeded(100)
@given(timelines)
def test_silence_fires_once_in_each_long_enough_gap(timeline):
    readings, signals = play(RuleDriver(HIGH, silence=8), timeline)
    heard = [0, *(time for time, hot in readings if hot)]
    gaps = zip(heard, [*heard[1:], readings[-1][0]], strict=True)
    assert signals == [(start + 8, FIRE) for start, end in gaps if end - start >= 8]


@seeded(100)
@given(timelines)
def test_count_with_an_edge_is_on_just_while_the_window_is_full(timeline):
    readings, signals = play(RuleDriver(HIGH, count=3, within=9, trigger="edge"), timeline)
    for now in range(readings[-1][0]):
        full = sum(hot and now - 9 < time <= now for time, hot in readings) >= 3
        assert full == ([signal for time, signal in signals if time <= now][-1:] == [FIRE])
