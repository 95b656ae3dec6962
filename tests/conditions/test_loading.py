import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from conditions.when import When
from tests.support.conditions import leaf, seeded, unquoted
from tests.support.daemon import ROOT

FINE = leaf("$.a", "exists")


def only_mistake(keys):
    with pytest.raises(ValidationError) as caught:
        When.model_validate(keys)
    (mistake,) = caught.value.errors()
    return mistake["loc"], mistake["msg"]


@pytest.mark.parametrize(
    ("condition", "place", "words"),
    [
        (leaf("a", "equals", 1), ("op",), 'unknown op "equals"; did you mean "eq"?'),
        (leaf("a", "==", 1), ("op",), 'did you mean "eq"?'),
        (leaf("a", ">=", 1), ("op",), 'did you mean "gte"?'),
        (leaf("a", "chnaged"), ("op",), 'did you mean "changed"?'),
        (leaf("a", "not_in", [1]), ("op",), 'use "in" and put the condition under "not:"'),
        (leaf("a", "eq"), ("op",), 'needs a "value"'),
        (leaf("a", "changed", 1), ("value",), 'takes no "value"'),
        (leaf("a", "exists", False), ("value",), 'under "not:"'),
        (leaf("a", "in", "open"), ("value",), "needs a list"),
        (leaf("a", "gt", None), ("value",), "only a number or text"),
        (leaf("a", "matches", "(a"), ("value",), "missing )"),
        (leaf("a", "matches", "a(?!b)"), ("value",), "no look-around"),
        (leaf("a", "matches", ["a-z"]), ("value",), "put it in quotes"),
        (leaf("a", "exists", extract="*"), ("extract",), "not a regular expression"),
        (leaf("a", "changed", by="id"), ("by",), 'only with "op: added"'),
        (leaf("a", "added", by="$["), ("by",), "not a JSONPath"),
        (leaf("$.first name", "exists"), ("field",), "$['first name']"),
        (leaf("$[?@.a == open]", "exists"), ("field",), "== 'open'"),
        (leaf("$[?lenght(@) > 1]", "exists"), ("field",), 'did you mean "length"?'),
        (leaf("$[?@.a =~ '(']", "exists"), ("field",), "not a regular expression"),
        (leaf("$.a * $.b", "exists"), ("field",), "not multiply"),
        (leaf("$[?" + "(" * 900, "exists"), ("field",), "nested up to"),
        (leaf("$" + "..a" * 600, "exists"), ("field",), "up to 32 steps"),
        (leaf("{{ payload.a }}", "exists"), ("field",), "not a template"),
        (leaf(None, "exists"), ("field",), "must be text"),
        (leaf("a", "exists", meta="b"), ("meta",), "not both"),
        ({"op": "exists"}, (), 'needs a "field"'),
        ({"field": "a"}, (), 'needs an "op"'),
        ({"feild": "a", "op": "exists"}, ("feild",), 'did you mean "field"?'),
        ({"field": "a", "eq": 1}, ("eq",), 'write "op: eq"'),
        ({"or": [FINE]}, ("or",), 'did you mean "any"?'),
        ({"any": []}, ("any",), "is empty"),
        ({"any": [FINE], "all": [FINE]}, ("all",), "two list items"),
        ({"not": {"any": [FINE, leaf("a", "nope")]}}, ("not", "any", 1, "op"), "unknown op"),
        ("$.a == 1", (), "as a mapping"),
    ],
)
def test_a_wrong_condition_is_refused_at_its_key_with_the_fix(condition, place, words):
    listed, message = only_mistake({"conditions": [FINE, condition]})
    assert listed == ("conditions", 1, *place)
    assert words in message
    assert only_mistake({"conditions": condition})[0] == ("conditions", *place)


@pytest.mark.parametrize(
    ("keys", "place", "words"),
    [
        ({"count": 3}, "count", "needs a window"),
        ({"within": "1m"}, "within", 'window of "count"'),
        ({"count": 10_001, "within": "1m"}, "count", "10000"),
        ({"for": "1m", "count": 3, "within": "1m"}, "count", 'cannot go with "for"'),
        ({"for": "1m", "silence": "1m"}, "silence", 'cannot go with "for"'),
        ({"silence": "1m", "count": 3, "within": "1m"}, "silence", 'cannot go with "count"'),
        ({"for": "soon"}, "for", "not a duration"),
        ({"key": "$.hosts[*].name"}, "key", "one value"),
        ({"key": "$["}, "key", "not a JSONPath"),
    ],
)
def test_a_wrong_pattern_is_refused_at_its_key(keys, place, words):
    found, message = only_mistake(keys)
    assert found == (place,)
    assert words in message


def test_endless_nesting_is_refused():
    condition = FINE
    for _ in range(2000):
        condition = {"not": condition}
    assert "32 deep" in only_mistake({"conditions": condition})[1]


@seeded(300)
@given(
    st.lists(
        st.sampled_from([*"$@.[]()?*,:'\"\\!-1a `\ud800", "..", "==", "&&", " + ", "length("]), max_size=10
    )
)
def test_any_text_as_a_path_works_or_is_refused(pieces):
    try:
        (node,) = When(conditions=leaf("".join(pieces), "exists")).conditions
    except ValidationError as error:
        assert error.errors()[0]["loc"] == ("conditions", "field")
    else:
        assert isinstance(node.selector.select({"a": [1, {"a": None}]}, {}), list)


def test_values_that_python_holds_equal_make_different_rules():
    values = [1, True, "1", unquoted("1.10"), 1.1, [1], [True]]
    assert len({When(conditions=leaf("a", "eq", value)) for value in values}) == len(values)


def test_a_dumped_rule_loads_back_equal():
    conditions = [
        {"not": leaf("a[*]", "added", by="id")},
        {"meta": "b", "op": "eq", "value": None, "extract": "x"},
    ]
    when = When.model_validate({"conditions": conditions, "for": "5m", "key": "$.host"})
    assert When.model_validate_json(when.model_dump_json()) == when


def test_the_schema_describes_nested_conditions():
    condition = When.model_json_schema()["$defs"]["Condition"]
    assert condition["additionalProperties"] is False
    assert {"$ref": "#/$defs/Condition"} in condition["properties"]["not"]["anyOf"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, ""),
        (
            {"conditions": [FINE, {"any": [FINE, leaf("b", "lt", 2)]}]},
            "$.a exists and ($.a exists or $.b is below 2)",
        ),
        ({"conditions": FINE, "for": 300, "key": "$.host"}, "$.a exists for 5m, for each $.host"),
        ({"conditions": FINE, "count": 3, "within": 60}, "$.a exists 3 times within 1m"),
        ({"silence": "1h"}, "no event comes for 1h"),
    ],
)
def test_a_rule_is_described_in_words(keys, words):
    assert When.model_validate(keys).describe() == words


def test_plain_conditions_import_no_heavy_library():
    program = (
        "import sys, conditions.index, conditions.when as w\n"
        "w.When(conditions={'field': '$.a[*].b', 'op': 'eq', 'value': 1})\n"
        "print({'jsonpath_ng', 're2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"set()\n"
