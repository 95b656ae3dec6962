from hypothesis import given
from hypothesis import strategies as st

from conditions.matcher import Signal
from tests.support.conditions import FAILED, Watch, leaf, seeded

NONE, FIRE, CLEAR = Signal.NONE, Signal.FIRE, Signal.CLEAR
HIGH = leaf("$.load", "gt", 90)
HOT, COOL = {"load": 95}, {"load": 10}


def test_an_edge_fires_when_the_match_begins_and_clears_when_it_ends():
    watch = Watch(HIGH, trigger="edge")
    assert [watch.see(each).signal for each in (HOT, HOT, COOL, COOL, HOT)] == [FIRE, NONE, CLEAR, NONE, FIRE]
    assert watch.writes == 3


def test_an_unknown_verdict_neither_begins_nor_clears_an_edge():
    watch = Watch({"not": HIGH}, trigger="edge")
    readings = [(None, FAILED), (COOL, None), (None, FAILED), (COOL, None)]
    assert [watch.see(*reading).signal for reading in readings] == [NONE, FIRE, NONE, NONE]


def test_a_baseline_reading_begins_no_edge():
    watch = Watch(HIGH, trigger="edge")
    assert [watch.see(HOT, baseline=baseline).signal for baseline in (True, False)] == [NONE, FIRE]


def test_tuning_a_value_keeps_an_edge_and_another_path_resets_it():
    watch = Watch(HIGH, trigger="edge")
    watch.see(HOT)
    watch.edit(leaf("load", "gt", 80), trigger="edge")
    assert watch.see(HOT).signal is NONE
    watch.edit(leaf("heat", "gt", 80), trigger="edge")
    assert watch.see({"heat": 99}).signal is FIRE


def test_for_fires_once_from_its_timer_with_the_latest_event():
    watch = Watch(HIGH, for_="30m", keep_previous=True)
    watch.see(HOT, at=0)
    assert watch.see({"load": 99}, at=600).signal is NONE
    assert watch.wake_at() == 1800
    assert watch.wake(1799).signal is NONE
    decision = watch.wake(1800)
    assert (decision.signal, decision.one_time, decision.event.payload) == (FIRE, True, {"load": 99})
    assert (decision.verdicts[0].actual, decision.variables) == (99, {"previous": HOT})
    assert watch.wake_at() is None
    assert watch.see(HOT, at=9000).signal is NONE


def test_a_failed_read_pauses_for_without_starting_it_again():
    watch = Watch(HIGH, for_=60)
    watch.see(HOT, at=0)
    watch.see(None, FAILED, at=30)
    assert watch.wake_at() is None
    assert watch.see(HOT, at=70).signal is FIRE


def test_for_does_not_fire_on_an_event_that_an_edit_has_ruled_out():
    watch = Watch(HIGH, for_=60)
    watch.see(HOT)
    watch.edit(leaf("$.load", "gt", 99), for_=60)
    assert watch.wake(60).signal is NONE
    assert watch.stored == {}


def test_for_carries_what_was_added():
    watch = Watch(leaf("$", "added"), for_=60)
    watch.fires([1], [1, 2])
    assert watch.wake(60).variables == {"added": [2]}


def test_count_uses_up_the_matches_that_it_fires_on():
    watch = Watch(HIGH, count=3, within=60)
    fired = [at for at in (0, 10, 60, 61, 62, 63, 64) if watch.see(HOT, at=at).signal is FIRE]
    assert fired == [61, 64]
    assert watch.stored == {}


def test_count_with_an_edge_rests_until_the_rate_falls():
    watch = Watch(HIGH, count=2, within=60, trigger="edge")
    assert [watch.see(HOT, at=at).signal for at in (0, 1, 2, 3)] == [NONE, FIRE, NONE, NONE]
    assert watch.wake_at() == 62
    assert watch.wake(62).signal is CLEAR
    assert watch.wake_at() is None
    assert watch.see(HOT, at=62.5).signal is FIRE


def test_silence_fires_once_and_again_only_after_a_match():
    watch = Watch(HIGH, silence=60)
    watch.begin(at=0)
    watch.see(COOL, at=30)
    watch.begin(at=40)
    decision = watch.wake(60)
    assert (decision.signal, decision.event) == (FIRE, None)
    watch.begin(at=70)
    watch.see(COOL, at=80)
    assert watch.wake_at() is None
    assert watch.see(HOT, at=100).signal is NONE
    assert watch.wake_at() == 160


def test_silence_with_an_edge_clears_when_events_return():
    watch = Watch(silence=60, trigger="edge")
    watch.begin()
    watch.wake(60)
    assert [watch.see({}, meta).signal for meta in (FAILED, None, None)] == [NONE, CLEAR, NONE]


def test_silence_with_a_key_listens_for_each_value_that_it_has_heard():
    watch = Watch(silence=60, key="$.host")
    watch.begin()
    watch.see({"host": "a"}, at=1)
    watch.see({"host": "b"}, at=50)
    assert [watch.wake_at(entity) for entity in ("", "a", "b")] == [None, 61, 110]
    assert watch.wake(61, "a").variables == {"key": "a"}
    assert watch.stored.keys() == {"b"}


def test_any_file_of_a_folder_breaks_its_silence():
    watch = Watch(silence=60)
    watch.begin()
    watch.see("text", at=50, entity="backups/monday.tar")
    assert (watch.wake_at(), len(watch.stored)) == (110, 1)


timelines = st.lists(st.tuples(st.integers(1, 7), st.booleans()), max_size=14)


def play(watch, timeline):
    """Gives the (time, matches) of each reading, and the (time, signal) of each signal."""
    now, readings, signals = 0, [], []
    watch.begin()
    for gap, hot in [*timeline, (100, False)]:
        now += gap
        while (due := watch.wake_at()) is not None and due <= now:
            signals.append((due, watch.wake(due).signal))
        readings.append((now, hot))
        signals.append((now, watch.see(HOT if hot else COOL, at=now).signal))
    return readings, [each for each in signals if each[1] is not NONE]


@seeded(100)
@given(timelines)
def test_for_fires_and_clears_once_in_each_long_enough_match(timeline):
    readings, signals = play(Watch(HIGH, for_=8, trigger="edge"), timeline)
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
    readings, signals = play(Watch(HIGH, silence=8), timeline)
    heard = [0, *(time for time, hot in readings if hot)]
    gaps = zip(heard, [*heard[1:], readings[-1][0]], strict=True)
    assert signals == [(start + 8, FIRE) for start, end in gaps if end - start >= 8]


@seeded(100)
@given(timelines)
def test_count_with_an_edge_is_on_just_while_the_window_is_full(timeline):
    readings, signals = play(Watch(HIGH, count=3, within=9, trigger="edge"), timeline)
    for now in range(readings[-1][0]):
        full = sum(hot and now - 9 < time <= now for time, hot in readings) >= 3
        assert full == ([signal for time, signal in signals if time <= now][-1:] == [FIRE])
