import pytest

from conditions.matcher import Signal
from conditions.operators.added import MAX_ABSENT_ITEMS
from tests.support.conditions import FAILED, RuleDriver, leaf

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
    assert RuleDriver(CHANGED).fires(before, after, after) == [False, fires, False]


@pytest.mark.parametrize("path", ["$.*.n", "$..n", "$[?@.n].n"])
def test_reordered_keys_are_no_change_under_a_wildcard(path):
    a, b = {"n": 1}, {"n": 2}
    readings = {"x": a, "y": b}, {"y": b, "x": a}, {"x": b, "y": a}
    assert RuleDriver(leaf(path, "changed")).fires(*readings) == [False, False, True]


def test_failed_reads_keep_the_baseline():
    driver = RuleDriver(CHANGED)
    readings = [({"v": "A"}, None), ({"v": "slow down"}, FAILED), (None, FAILED), ({"v": "A"}, None)]
    assert {driver.see(*reading).signal for reading in readings} == {Signal.NONE}
    assert driver.writes == 1
    driver.see("oops", FAILED)
    decision = driver.see({"v": "B"})
    assert (decision.signal, decision.one_time) == (Signal.FIRE, True)
    assert decision.verdicts[0].text == '$.v changed: yes (saw "B"; it was "A")'


def test_a_failed_read_is_neither_a_baseline_nor_unchanged():
    driver = RuleDriver({"not": CHANGED})
    assert driver.see(None, FAILED).signal is Signal.NONE
    assert driver.stored == {}


def test_changed_on_meta_reports_an_outage_and_its_end():
    driver = RuleDriver({"meta": "$.ok", "op": "changed"})
    signals = [driver.see(None, {"ok": ok}).signal for ok in (True, False, False, True)]
    assert signals == [Signal.NONE, Signal.FIRE, Signal.NONE, Signal.FIRE]


def test_baselines_move_whatever_the_other_conditions_say():
    driver = RuleDriver([leaf("go", "eq", True), CHANGED])
    assert driver.fires({"v": 1}, {"v": 2}, {"v": 2, "go": True}) == [False] * 3


def test_a_change_at_the_end_of_a_large_value_is_seen_though_little_is_stored():
    driver, text = RuleDriver(CHANGED), "x" * 100_000
    assert driver.fires({"v": text + "a"}, {"v": text + "b"}) == [False, True]
    assert len(driver.stored[""]) < 2500


def test_editing_one_path_resets_only_its_baseline():
    driver = RuleDriver({"any": [CHANGED, leaf("a", "changed")]})
    driver.see({"v": 1, "a": 1, "b": 2})
    driver.edit({"any": [leaf("b", "changed"), leaf("v", "changed")]})
    assert [verdict.result for verdict in driver.see({"v": 2, "a": 1, "b": 3}).verdicts] == [False, True]
    assert len(driver.memory()) == 2


def test_a_match_that_needs_no_change_is_not_one_time():
    driver = RuleDriver({"any": [CHANGED, leaf("v", "gt", 5)]})
    driver.see({"v": 1})
    assert [driver.see({"v": v}).one_time for v in (2, 6)] == [True, False]


def test_a_baseline_reading_teaches_and_never_fires():
    driver = RuleDriver(CHANGED)
    driver.see({"v": 1})
    assert driver.see({"v": 2}, baseline=True).signal is Signal.NONE
    assert driver.fires({"v": 2}, {"v": 3}) == [False, True]
    assert RuleDriver().see({}, baseline=True).signal is Signal.NONE


def test_previous_is_the_last_good_payload():
    driver = RuleDriver(keep_previous=True)
    assert driver.see({"v": 1}).variables == {"previous": None}
    driver.see("oops", FAILED)
    driver.see({"v": 1})
    assert driver.writes == 1
    assert driver.see({"v": True}).variables["previous"]["v"] is not True
    decision = driver.see({"v": 3})
    assert decision.variables["previous"]["v"] is True
    assert not decision.one_time


def test_increased_and_decreased_compare_numbers_with_the_last_reading():
    readings = ["9%", "10%", "10%", "2%", "n/a", "50%"]
    assert RuleDriver(leaf("$", "increased", extract=r"\d+")).fires(*readings) == [0, 1, 0, 0, 0, 0]
    assert RuleDriver(leaf("$", "decreased", extract=r"\d+")).fires(*readings) == [0, 0, 0, 1, 0, 0]
    assert RuleDriver(leaf("$[*]", "increased")).fires([1, 5], [1, 4, 9], [2, 0]) == [False, False, True]


@pytest.mark.parametrize("condition", [ADDED, leaf("items", "added", by="id"), leaf("$.items[*]", "added")])
def test_added_holds_only_for_items_never_seen(condition):
    driver = RuleDriver(condition)
    assert driver.fires(items(1, 2), items(2, 1), items()) == [False] * 3
    assert driver.writes == 1
    decision = driver.see(items(3, 2, 3))
    assert (decision.signal, decision.variables) == (Signal.FIRE, {"added": [{"id": 3}]})
    assert driver.fires(items(1, 2, 3)) == [False]


def test_an_item_is_known_by_its_id_or_else_whole():
    driver = RuleDriver(ADDED)
    lists = [], [{"id": 0}], [{"id": 0, "edited": True}], [{"t": "a"}], [{"t": "a"}], [{"t": "b"}]
    assert driver.fires(*({"items": each} for each in lists)) == [0, 1, 0, 1, 0, 1]


def test_added_remembers_a_list_of_any_length_and_a_bounded_past():
    driver, many = RuleDriver(leaf("$", "added")), list(range(MAX_ABSENT_ITEMS + 5))
    assert driver.fires(many, many, ["new"]) == [False, False, True]
    assert driver.see([4, 5]).variables == {"added": [4]}


def test_a_key_keeps_state_for_each_of_its_values():
    driver = RuleDriver(CHANGED, key="$.pr")
    readings = {"pr": 1, "v": "a"}, {"pr": 2, "v": "b"}, {"pr": "1", "v": "a"}, {"v": "c"}
    assert driver.fires(*readings) == [False] * 4
    assert driver.see({"pr": 2, "v": "a"}).variables == {"key": 2}
    assert driver.stored.keys() == {"1", "2", ""}


def test_long_keys_are_stored_short_and_stay_apart():
    driver = RuleDriver(CHANGED, key="k")
    assert driver.fires(*({"k": "x" * 9000 + end, "v": end} for end in "ab")) == [False, False]
    assert max(map(len, driver.stored)) < 250
