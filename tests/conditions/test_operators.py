import json

import pytest

from conditions.matcher import Signal, check_all
from conditions.operators.base import OPERATORS
from conditions.when import When
from tests.support.conditions import FAILED, event, leaf, matcher, unquoted

BIG = 2**53 + 1


def result(conditions, payload, meta=None):
    """What the conditions say, after checking that the quick and the explained answers agree."""
    rule, seen = matcher(conditions), event(payload, meta)
    matched = rule.explain(seen, None, 0).matched
    assert (rule.decide(seen, None, 0).signal is Signal.FIRE) == (matched is True)
    return matched


@pytest.mark.parametrize(
    ("actual", "op", "value", "holds"),
    [
        ("a", "eq", "a", True),
        ("a", "eq", "A", False),
        (1, "eq", 1.0, True),
        ("1", "eq", 1, True),
        (1, "eq", "1.0", True),
        (" 1e3 ", "eq", 1000, True),
        ("1.0", "eq", "1", False),
        ("1_000", "eq", 1000, False),
        ("１", "eq", 1, False),
        (True, "eq", 1, False),
        (1, "eq", True, False),
        (0, "eq", False, False),
        (True, "eq", "1", False),
        ("false", "eq", False, True),
        ("false", "eq", True, False),
        (True, "eq", "true", False),
        (None, "eq", None, True),
        ("", "eq", None, False),
        (str(BIG), "eq", BIG, True),
        (str(BIG), "eq", BIG - 1, False),
        (f"{BIG}.0", "gt", BIG - 1, True),
        ("9" * 5000, "gt", 1, False),
        ("1.10", "eq", unquoted("1.10"), True),
        ("1.1", "eq", unquoted("1.10"), False),
        (1.1, "eq", unquoted("1.10"), True),
        ("007", "eq", unquoted("007"), True),
        ("7", "eq", unquoted("007"), False),
        (7, "eq", unquoted("007"), True),
        ("1.1", "in", [unquoted("1.10"), 2], False),
        ("v1.10", "contains", unquoted("1.10"), True),
        ("v1.1", "contains", unquoted("1.10"), False),
        ("0.7", "gt", unquoted("0.50"), True),
        ({"a": [1], "b": 2}, "eq", {"b": 2, "a": [1.0]}, True),
        ([True], "eq", [1], False),
        ([1, 2], "eq", [1], False),
        ("1", "ne", 1, False),
        (None, "ne", 1, True),
        (5, "gt", 5, False),
        (5, "gte", 5, True),
        (5, "lt", 5, False),
        (5, "lte", 5, True),
        ("10", "gt", 9, True),
        (10, "gt", "9", True),
        ("10", "gt", "9", True),
        ("n/a", "gt", "9", False),
        ("2027-01-02", "gt", "2026", True),
        ("2027-01-02", "gt", "2026-12-31", True),
        (True, "gt", 0, False),
        (None, "lt", 1, False),
        ("nan", "lt", 1, False),
        ("inf", "gt", 1, False),
        (1, "lt", "a", False),
        ("b", "in", ["a", "b"], True),
        ("2", "in", [1, 2], True),
        (2, "in", ["1", "2"], True),
        (True, "in", [1], False),
        (1, "in", [True], False),
        ([1], "in", ["a", [1]], True),
        ("disk full", "contains", "k f", True),
        (["bug", 7], "contains", "7", True),
        (["bugs"], "contains", "bug", False),
        ({"error": None}, "contains", "error", True),
        ({"a": "error"}, "contains", "error", False),
        (123, "contains", 2, False),
        ("an ERROR", "matches", "(?i)error$", True),
        ("an ERROR", "matches", "^ERROR", False),
        (503, "matches", r"^5\d\d$", True),
        ("部署失败", "matches", "^部.失", True),
        ("\ud800 error", "matches", "error", True),
        (["error"], "matches", "error", False),
        pytest.param("a" * 50_000 + "!", "matches", "^(a+)+$", False, id="no backtracking"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_comparison(actual, op, value, holds):
    assert result(leaf("$.x", op, value), {"x": actual}) is holds


@pytest.mark.parametrize("text", ["no", "on", "8:00", "18:00", "2027-01-02", "1.10", "true"])
def test_an_unquoted_value_matches_that_text(text):
    assert result(leaf("$", "eq", unquoted(text)), text)


@pytest.mark.parametrize(("actual", "holds"), [(0, True), ("", True), (False, True), (None, False)])
def test_exists_means_present_and_not_null(actual, holds):
    assert result(leaf("x", "exists"), {"x": actual}) is holds


@pytest.mark.parametrize("op", ["eq", "ne", "gt", "gte", "lt", "lte", "contains", "matches"])
@pytest.mark.parametrize("payload", [{}, "text", None, [1]])
def test_only_ne_holds_for_a_missing_field(op, payload):
    assert result(leaf("$.x", op, "1"), payload) is (op == "ne")


def test_a_missing_field_is_not_null():
    assert not result(leaf("$.x", "eq", None), {})


def test_several_values_hold_if_any_does_and_ne_if_none_equals():
    assert result(leaf("$[*]", "gt", 2), ["a", 1, 3])
    assert not result(leaf("$[*]", "gt", 3), ["a", 1, 3])
    assert not result(leaf("$[*]", "ne", 1), [1, 3])
    assert result(leaf("$[*]", "ne", 2), [1, 3])


@pytest.mark.parametrize(
    ("text", "pattern", "seen"),
    [
        ("sda1 91% /", r"(\d+)%", "91"),
        ("91%", r"\d+", "91"),
        ("b=91", r"a=(\d+)|b=(\d+)", "91"),
        ("\udfff 磁盘 91%", r"盘 (\d+)", "91"),
        (91.5, r"^\d+", "91"),
    ],
    ids=ascii,
)
def test_extract_picks_the_text_to_compare(text, pattern, seen):
    decision = matcher(leaf("$", "gt", 90, extract=pattern)).decide(event(text), None, 0)
    assert (decision.signal, decision.verdicts[0].actual) == (Signal.FIRE, seen)


def test_groups_nest():
    a, b = leaf("a", "exists"), leaf("b", "exists")
    either_not_both = [{"any": [a, b]}, {"not": [a, b]}]
    payloads = [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}]
    assert [result(either_not_both, payload) for payload in payloads] == [False, True, True, False]
    assert result({"not": {"not": {"all": a}}}, {"a": 1})


def test_header_names_match_in_any_case():
    condition = {"meta": "$.headers.X-GitHub-Event", "op": "eq", "value": "push"}
    assert result(condition, {}, {"headers": {"x-github-event": "push"}})


IS_ERROR = leaf("$.status", "eq", "error")
IS_DOWN = {"meta": "$.status", "op": "gte", "value": 500}


@pytest.mark.parametrize(
    ("conditions", "payload", "expected"),
    [
        ([], {"status": "error"}, None),
        (IS_ERROR, {"status": "error"}, True),
        (IS_ERROR, {"status": "busy"}, False),
        (IS_ERROR, {"message": "slow down"}, None),
        ({"not": IS_ERROR}, "Bad Gateway", None),
        (leaf("$.status", "ne", "ok"), None, None),
        (leaf("$", "contains", "Bad"), "Bad Gateway", None),
        (IS_DOWN, None, True),
        ({"any": [IS_ERROR, IS_DOWN]}, None, True),
        ([IS_ERROR, IS_DOWN], None, None),
        ([IS_ERROR, {"not": IS_DOWN}], None, False),
        ({"not": [IS_ERROR, {"not": IS_DOWN}]}, None, True),
        ({"any": [IS_ERROR, {"not": IS_DOWN}]}, None, None),
    ],
)
def test_a_failed_read(conditions, payload, expected):
    assert result(conditions, payload, FAILED) is expected


def test_a_registered_function_is_an_operator_and_its_crash_is_a_reason():
    OPERATORS.register("divisible-by", lambda actual, expected: actual % expected == 0)
    assert result(leaf("n", "divisible-by", 3), {"n": 9})
    assert not result(leaf("n", "divisible-by", 3), {"n": 8})
    assert not result(leaf("n", "divisible-by", 3), {})
    (verdict,) = matcher(leaf("n", "divisible-by", 0)).explain(event({"n": 9}), None, 0).verdicts
    assert verdict.result is False
    assert "ZeroDivisionError" in verdict.text


def test_check_all_gives_a_verdict_for_every_leaf():
    conditions = When(conditions=[leaf("$.status", "eq", "ok"), {"not": IS_DOWN}]).conditions
    assert check_all(conditions, {"status": "ok"}, {"status": 200})[0] is True
    passed, verdicts = check_all(conditions, "Bad Gateway", FAILED)
    assert (passed, [verdict.result for verdict in verdicts]) == (False, [None, True])


@pytest.mark.parametrize(
    ("condition", "payload", "text"),
    [
        (leaf("load", "gt", 90), {"load": 42}, "$.load is above 90: no (saw 42)"),
        (leaf("v", "eq", unquoted("1.10")), {"v": "a\nb"}, r'$.v is 1.10: no (saw "a\nb")'),
        (leaf("$[*]", "in", [1]), [1, 2], "$[*] is one of [1]: yes (saw [1, 2])"),
        (
            leaf("$", "gt", 9),
            "9%",
            '$ is above 9: no (saw "9%"; it is not a number; `extract` can pick one out)',
        ),
        (
            leaf("$", "gt", 9, extract="[0-9]"),
            "-",
            '/[0-9]/ in $ is above 9: no (saw "-"; `extract` found nothing in it)',
        ),
    ],
)
def test_a_verdict_says_what_it_saw_and_why(condition, payload, text):
    assert matcher(condition).explain(event(payload), None, 0).verdicts[0].text == text


def test_a_verdict_on_a_large_value_stays_small():
    (verdict,) = matcher(leaf("$", "exists")).decide(event(["x" * 1000] * 1000), None, 0).verdicts
    assert len(json.dumps(verdict.as_json())) < 3000


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("$.staus", "did you mean `$.status`?"),
        ("$.Repo.Nmae", "did you mean `$.repo.name`?"),
        ("$.jobs.state", "did you mean `$.jobs[*].state`?"),
        ("$.payload.status", "did you mean `$.status`?"),
        ("$.name", "did you mean `$.repo.name`?"),
        ("$.jbos[?@.state]", "did you mean `$.jobs…`?"),
        ("$.exit_code", "did you mean `meta: $.exit_code`?"),
        ("$.empty[*].name", None),
        ("$.jobs[?@.other]", None),
        ("$.weather", None),
    ],
)
def test_explain_finds_a_near_miss(path, hint):
    seen = event({"status": 1, "repo": {"name": 1}, "jobs": [{"state": 1}], "empty": []}, {"exit_code": 0})
    rule = matcher(leaf(path, "ne", 0))
    assert rule.explain(seen, None, 0).verdicts[0].hint == hint
    assert rule.decide(seen, None, 0).verdicts[0].hint is None


@pytest.mark.parametrize(
    ("text", "hint"),
    [("id;price\n7;1,50", "`format: csv`"), ("Hello, world\nand good night", "`$` selects all of it")],
)
def test_explain_says_how_to_read_a_payload_that_is_text(text, hint):
    assert hint in matcher(leaf("$[*].id", "exists")).explain(event(text), None, 0).verdicts[0].hint
