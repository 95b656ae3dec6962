import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonpath_ng.ext import parse

from conditions.paths import parse_path
from conditions.paths.standard import StandardParser
from tests.support.conditions import seeded
from tests.support.daemon import ROOT

SUITE = ROOT.parent / "shared/data/jsonpath-cts/cts.json"


@pytest.mark.parametrize(
    "name", ["x-id", "状态", "where", "true", "@timestamp", "$ref", "+1", "2fa", "0", "a:b", "a/b", "☺"]
)
def test_any_ordinary_key_works_after_a_dot(name):
    data = {"a": {name: 1}}
    for text in (f"$.a.{name}", f"a.{name}", f".a.{name}", f" $['a'].{name} ", f"$..{name}"):
        assert parse_path(text).select(data) == [1]
    assert parse_path(f"$[?@.{name} == 1]").select(data) == [{name: 1}]


@seeded(100)
@given(st.text())
def test_any_key_works_in_quotes_and_keeps_one_spelling(name):
    path = parse_path(f"$[{json.dumps(name)}]")
    assert path.select({name: 1, name + "x": 2}) == [1]
    assert parse_path(path.text).steps == (name,)
    assert parse_path(f"$..[{json.dumps(name)}]").select([{name: 1, name + "x": 2}]) == [1]


JOBS = {
    "limit": 2,
    "jobs": [{"id": 1, "name": "build"}, {"id": 2, "name": "test", "tags": ["slow"]}],
    "s": "ab",
}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("$", [JOBS]),
        ("jobs[-1].id", [2]),
        ("jobs.0.id", [1]),
        ("jobs[2].id", []),
        ("s[0]", []),
        ("$.jobs[?(@.name == 'test')].id", [2]),
        ("$.jobs[?@.id < $.limit].name", ["build"]),
        ("$.jobs[?!@.tags && @.id == 1].id", [1]),
        ("$.jobs[?@.tags[?@ == 'slow']].id", [2]),
        ("$.jobs[?@.id == true]", []),
        ("$.jobs[?length(@.name) == 4].id", [2]),
        (r"$.jobs[?@.name =~ '^b\w+'].id", [1]),
        ("$.jobs[ * ].id", [1, 2]),
        ("$.jobs.`len`", [2]),
        ("$.limit - $.jobs[0].id", [1]),
        ("$.`parent`", []),
    ],
)
def test_a_path_selects(text, values):
    data = copy.deepcopy(JOBS)
    assert parse_path(text).select(data) == values
    assert data == JOBS


@pytest.mark.skipif(not SUITE.exists(), reason="shared data: the JSONPath compliance suite is absent")
def test_every_valid_selector_of_the_compliance_suite_is_right():
    cases = [case for case in json.loads(SUITE.read_bytes())["tests"] if not case.get("invalid_selector")]
    for case in cases:
        before = json.dumps(case["document"])
        found = json.dumps(parse_path(case["selector"]).select(case["document"]))
        assert found in map(json.dumps, case.get("results") or [case["result"]]), case["name"]
        assert json.dumps(case["document"]) == before
    assert f"all {len(cases)} valid selectors" in (ROOT / "docs/conditions.md").read_text("utf-8")


documents = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 2, "1", "a", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
).map(lambda value: json.loads(json.dumps({"a": [value, 1, {"a": 1, "b": "a"}], "b": value}, sort_keys=True)))
plain_steps = st.sampled_from([".a", ".b", "['a']", "[0]", "[-1]", "[*]", ".*"])
comparisons = st.builds(
    "{} {} {}".format,
    st.sampled_from(["@", "@.a", "@.b", "@[0]"]),
    st.sampled_from(["==", "!=", "<", "<=", ">", ">="]),
    st.sampled_from(["1", "1.0", "'a'", "true", "null", "@.b", "$.b"]),
)
tests = st.recursive(
    comparisons | st.sampled_from(["@.a", "!@.b", "@.*"]),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||"]), inner),
    max_leaves=3,
)
steps = plain_steps | tests.map("[?{}]".format) | st.sampled_from(["..a", "[1:]", "[::-1]", "[0,1]"])


@seeded(300)
@given(st.lists(steps, min_size=1, max_size=3), documents)
def test_paths_agree_with_the_parser_of_jsonpath_ng_where_it_follows_the_standard(parts, document):
    text = "$" + "".join(parts)
    ours, theirs = parse_path(text).select(document), [found.value for found in parse(text).find(document)]
    assert sorted(map(json.dumps, ours)) == sorted(map(json.dumps, theirs))


@seeded(100)
@given(st.lists(plain_steps | st.just(".0"), max_size=4), documents)
def test_plain_paths_agree_with_the_full_parser(parts, document):
    text = "$" + "".join(parts)
    assert parse_path(text).plain
    assert parse_path(text).select(document) == [
        found.value for found in StandardParser(text).parse().find(document)
    ]


def test_a_quoted_star_is_a_key_and_not_a_wildcard():
    data = {"least": 2, "a": {"*": [1, 2], "b": [3]}, "c": ["*"]}
    assert parse_path("$..['*'][?@ >= $.least]").select(data) == [2]
