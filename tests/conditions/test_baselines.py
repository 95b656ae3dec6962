import pytest

from conditions.matcher import Signal
from conditions.operators.added import DEPARTED_KEPT
from tests.support.conditions import FAILED, Watch, leaf

CHANGED = leaf("$.v", "changed")
ADDED = leaf("$.items[*]", "added", by="$.id")


def items(*ids):
    return {"items": [{"id": id_} for id_ in ids]}


@pytest.mark.parametrize(
    ("before", "after", "fires"),
    [
        ({"v": 1}, {"v": 2}, True),
        ({"v": 1}, {"v": 1, "other": 2}, False),
        ({"v": {"a": 1, "b": 2}}, {"v": {"b": 2, "a": 1}}, False),
        ({"v": [1, 2]}, {"v": [2, 1]}, True),
        ({"v": [1, 10**20]}, {"v": [1.0, 1e20]}, False),
        ({"v": "1.0,"}, {"v": "1,"}, True),
        ({"v": [1]}, {"v": [True]}, True),
        ({"v": 1}, {"v": "1"}, True),
        ({}, {"v": None}, True),
        ({"v": None}, {}, True),
        ({}, {"other": 1}, False),
        ({"v": "\ud800"}, {"v": "\ud801"}, True),
    ],
    ids=ascii,
)
def test_changed_is_deep_inequality_and_the_first_reading_is_the_baseline(before, after, fires):
    assert Watch(CHANGED).fires(before, after, after) == [False, fires, False]


@pytest.mark.parametrize("path", ["$.*.n", "$..n", "$[?@.n].n"])
def test_reordered_keys_are_no_change_under_a_wildcard(path):
    a, b = {"n": 1}, {"n": 2}
    readings = {"x": a, "y": b}, {"y": b, "x": a}, {"x": b, "y": a}
    assert Watch(leaf(path, "changed")).fires(*readings) == [False, False, True]


def test_failed_reads_keep_the_baseline():
    watch = Watch(CHANGED)
    readings = [({"v": "A"}, None), ({"v": "slow down"}, FAILED), (None, FAILED), ({"v": "A"}, None)]
    assert {watch.see(*reading).signal for reading in readings} == {Signal.NONE}
    assert watch.writes == 1
    watch.see("oops", FAILED)
    decision = watch.see({"v": "B"})
    assert (decision.signal, decision.one_time) == (Signal.FIRE, True)
    assert decision.verdicts[0].text == '$.v changed: yes (saw "B"; it was "A")'


def test_a_failed_read_is_neither_a_baseline_nor_unchanged():
    watch = Watch({"not": CHANGED})
    assert watch.see(None, FAILED).signal is Signal.NONE
    assert watch.stored == {}


def test_changed_on_meta_reports_an_outage_and_its_end():
    watch = Watch({"meta": "$.ok", "op": "changed"})
    signals = [watch.see(None, {"ok": ok}).signal for ok in (True, False, False, True)]
    assert signals == [Signal.NONE, Signal.FIRE, Signal.NONE, Signal.FIRE]


def test_baselines_move_whatever_the_other_conditions_say():
    watch = Watch([leaf("go", "eq", True), CHANGED])
    assert watch.fires({"v": 1}, {"v": 2}, {"v": 2, "go": True}) == [False] * 3


def test_a_change_at_the_end_of_a_large_value_is_seen_though_little_is_stored():
    watch, text = Watch(CHANGED), "x" * 100_000
    assert watch.fires({"v": text + "a"}, {"v": text + "b"}) == [False, True]
    assert len(watch.stored[""]) < 2500


def test_editing_one_path_resets_only_its_baseline():
    watch = Watch({"any": [CHANGED, leaf("a", "changed")]})
    watch.see({"v": 1, "a": 1, "b": 2})
    watch.edit({"any": [leaf("b", "changed"), leaf("v", "changed")]})
    assert [verdict.result for verdict in watch.see({"v": 2, "a": 1, "b": 3}).verdicts] == [False, True]
    assert len(watch.memory()) == 2


def test_a_match_that_needs_no_change_is_not_one_time():
    watch = Watch({"any": [CHANGED, leaf("v", "gt", 5)]})
    watch.see({"v": 1})
    assert [watch.see({"v": v}).one_time for v in (2, 6)] == [True, False]


def test_a_baseline_reading_teaches_and_never_fires():
    watch = Watch(CHANGED)
    watch.see({"v": 1})
    assert watch.see({"v": 2}, baseline=True).signal is Signal.NONE
    assert watch.fires({"v": 2}, {"v": 3}) == [False, True]
    assert Watch().see({}, baseline=True).signal is Signal.NONE


def test_previous_is_the_last_good_payload():
    watch = Watch(keep_previous=True)
    assert watch.see({"v": 1}).variables == {"previous": None}
    watch.see("oops", FAILED)
    watch.see({"v": 1})
    assert watch.writes == 1
    assert watch.see({"v": True}).variables["previous"]["v"] is not True
    decision = watch.see({"v": 3})
    assert decision.variables["previous"]["v"] is True
    assert not decision.one_time


def test_increased_and_decreased_compare_numbers_with_the_last_reading():
    readings = ["9%", "10%", "10%", "2%", "n/a", "50%"]
    assert Watch(leaf("$", "increased", extract=r"\d+")).fires(*readings) == [0, 1, 0, 0, 0, 0]
    assert Watch(leaf("$", "decreased", extract=r"\d+")).fires(*readings) == [0, 0, 0, 1, 0, 0]
    assert Watch(leaf("$[*]", "increased")).fires([1, 5], [1, 4, 9], [2, 0]) == [False, False, True]


@pytest.mark.parametrize("condition", [ADDED, leaf("items", "added", by="id"), leaf("$.items[*]", "added")])
def test_added_holds_only_for_items_never_seen(condition):
    watch = Watch(condition)
    assert watch.fires(items(1, 2), items(2, 1), items()) == [False] * 3
    assert watch.writes == 1
    decision = watch.see(items(3, 2, 3))
    assert (decision.signal, decision.variables) == (Signal.FIRE, {"added": [{"id": 3}]})
    assert watch.fires(items(1, 2, 3)) == [False]


def test_an_item_is_known_by_its_id_or_else_whole():
    watch = Watch(ADDED)
    lists = [], [{"id": 0}], [{"id": 0, "edited": True}], [{"t": "a"}], [{"t": "a"}], [{"t": "b"}]
    assert watch.fires(*({"items": each} for each in lists)) == [0, 1, 0, 1, 0, 1]


def test_added_remembers_a_list_of_any_length_and_a_bounded_past():
    watch, many = Watch(leaf("$", "added")), list(range(DEPARTED_KEPT + 5))
    assert watch.fires(many, many, ["new"]) == [False, False, True]
    assert watch.see([4, 5]).variables == {"added": [4]}


def test_a_key_keeps_state_for_each_of_its_values():
    watch = Watch(CHANGED, key="$.pr")
    readings = {"pr": 1, "v": "a"}, {"pr": 2, "v": "b"}, {"pr": "1", "v": "a"}, {"v": "c"}
    assert watch.fires(*readings) == [False] * 4
    assert watch.see({"pr": 2, "v": "a"}).variables == {"key": 2}
    assert watch.stored.keys() == {"1", "2", ""}


def test_long_keys_are_stored_short_and_stay_apart():
    watch = Watch(CHANGED, key="k")
    assert watch.fires(*({"k": "x" * 9000 + end, "v": end} for end in "ab")) == [False, False]
    assert max(map(len, watch.stored)) < 250
