import gc
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from conditions.matcher import Matcher
from reactor.rules.dump import dump_document
from reactor.rules.loading.loader import load_data, load_file
from reactor.rules.schema import Rule
from reactor_core.event import Event
from reactor_core.limits import Limits
from tests.support.rule_text import RULE, load, names, only_rule, problems, short_rule

A, B = short_rule("a"), short_rule("b")
LOG = [{"kind": "log", "text": "seen"}]


def matches(entry, payload):
    decision = Matcher(entry.rule, keep_previous=False).decide(Event("e", 0.0, payload, {}), None, 0.0)
    return decision.signal.name == "FIRE"


@pytest.mark.parametrize(("write", "name"), [(dump_document, "r.yaml"), (json.dumps, "r.JSON")])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (A, ["a"]),
        ({"$schema": "reactor.schema.json", **A}, ["a"]),
        ([A, B], ["a", "b"]),
        ({"rules": [A, B], "workflows": None, "x-notes": 1}, ["a", "b"]),
        ({"rules": None}, []),
        ([], []),
    ],
)
def test_every_form_of_file_loads(write, name, document, expected):
    loaded = load(write(document), name)
    assert (names(loaded), loaded.problems) == (expected, [])


@pytest.mark.parametrize(("text", "name"), [("", "r.yaml"), ("# soon\n---\n", "r.yaml"), (" \n", "r.json")])
def test_an_empty_file_holds_no_rules(text, name):
    loaded = load(text, name)
    assert (loaded.rules, loaded.problems, loaded.unreadable) == ([], [], False)


def test_each_rule_of_several_documents_has_its_line_and_document():
    loaded = load(f"# about\n{RULE}---\n\nrules:\n  - {json.dumps(A)}\n  - {json.dumps(B)}\n")
    assert [entry.line for entry in loaded.rules] == [2, 15, 16]
    assert loaded.rules[1].document == A


def test_rules_of_a_json_file_have_their_lines():
    loaded = load(f'{{"rules": [\n\t{json.dumps(A)},\n\n\t{json.dumps(B)}\n]}}', "r.json")
    assert [entry.line for entry in loaded.rules] == [2, 4]


def test_a_workflow_is_a_list_of_actions_or_a_mapping():
    loaded = load_data({"workflows": {"plain": LOG, "open": {"actions": LOG, "open_to_agents": True}}})
    plain, opened = (entry.workflow for entry in loaded.workflows.values())
    assert plain.actions == opened.actions
    assert (plain.open_to_agents, opened.open_to_agents) == (False, True)


def test_rules_share_keys_through_anchors():
    loaded = load(f"- &first {json.dumps(A)}\n- {{<<: *first, name: b, risk: high}}")
    assert [(entry.rule.name, entry.rule.risk) for entry in loaded.rules] == [("a", "low"), ("b", "high")]


@pytest.mark.parametrize("value", ["no", "on", "8:00", "18:00", "2027-01-02", "1.10", "007"])
def test_an_unquoted_value_matches_its_own_text(value):
    assert matches(only_rule(RULE.replace("error", value)), {"status": value})


@pytest.mark.parametrize("name", ["r.yaml", "r.json"])
def test_a_version_number_does_not_match_its_shortened_form(name):
    text = json.dumps({**A, "conditions": [{"field": "$", "op": "eq", "value": 1.1}]}).replace("1.1", "1.10")
    entry = only_rule(text, name)
    assert [matches(entry, payload) for payload in ("1.10", "1.1", 1.1)] == [True, False, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["r.YAML", "r.Json"])
def test_a_file_saved_on_windows_gives_the_same_rule(tmp_path, encoding, name):
    document = short_rule("部署", description="one\ntwo 🚀")
    text = json.dumps(document, indent="\t") if name == "r.Json" else dump_document(document)
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    for named in (True, False):
        loaded = load_file(tmp_path / name, Limits(), named=named)
        assert [entry.document for entry in loaded.rules] == [document]


@pytest.mark.parametrize(
    "fault",
    [
        "colour: red",
        "description: {{ x }}",
        "description: “curly”",
        "description: *nowhere",
        "enabled: true\n  enabled: false",
    ],
)
def test_a_broken_rule_leaves_the_others_of_its_file(fault):
    loaded = load(f"- {json.dumps(A)}\n{dump_document([short_rule('bad')])}  {fault}\n- {json.dumps(B)}\n")
    assert (names(loaded), loaded.broken) == (["a", "b"], {"bad"})
    assert (loaded.unreadable, loaded.nameless) == (False, False)
    assert [mistake.rule for mistake in loaded.problems] == ["bad"]


@pytest.mark.parametrize("value", ["a: b", "*/5", "{{ x }} y"])
def test_a_syntax_error_refuses_the_file_with_its_line_and_its_fix(value):
    loaded = load(f"- {json.dumps(A)}\n- name: bad\n  description: {value}\n- {json.dumps(B)}\n")
    assert (loaded.rules, loaded.unreadable) == ([], True)
    [problem] = problems(loaded)
    assert problem.startswith("r.yaml:3: ")
    assert problem.endswith(f'needs quotes; write description: "{value}"')


def test_a_rule_that_repeats_a_flawed_anchor_is_broken_too():
    loaded = load(f"x-g: &g\n  cooldown: 1m\n  cooldown: 2m\nrules:\n{dump_document([A])}  guards: *g\n")
    assert (loaded.rules, loaded.broken) == ([], {"a"})
    assert problems(loaded)[1] == 'r.yaml:11: "*g" repeats the mistake on line 3'


def test_a_broken_rule_without_a_name_is_flagged():
    assert load(RULE.replace("name:", "nmae:")).nameless


def test_the_first_of_two_rules_with_one_name_stands():
    loaded = load(f"{RULE}---\n{RULE}")
    assert ([entry.line for entry in loaded.rules], loaded.broken) == ([1], set())
    assert problems(loaded) == ['r.yaml:12: another rule in this file is named "deploy"; rename one of them']


def test_a_file_that_cannot_be_read_is_one_problem(tmp_path):
    (tmp_path / "big.yaml").write_text(RULE)
    big = load_file(tmp_path / "big.yaml", Limits(rule_file_size=50))
    gone = load_file(tmp_path / "gone.yaml", Limits())
    assert (
        big.unreadable and "limit of 50 bytes; split it, or raise limits.rule_file_size" in problems(big)[0]
    )
    assert gone.unreadable and problems(gone)[0].endswith("cannot read the file: No such file or directory")


def test_the_garbage_collector_keeps_running_during_a_load(monkeypatch):
    enabled = []
    validate = Rule.model_validate
    monkeypatch.setattr(Rule, "model_validate", lambda data: enabled.append(gc.isenabled()) or validate(data))
    only_rule(RULE)
    assert enabled == [True]


@pytest.mark.parametrize(
    ("before", "after"), [("1.1", "1.10"), ("1", "true"), ("1", "1.0"), ("1", "'1'"), ("[1]", "[1, 2]")]
)
def test_a_reload_keeps_unchanged_rules_and_sees_every_edit(tmp_path, before, after):
    path = tmp_path / "r.yaml"
    path.write_text(f"{RULE.replace('error', before)}---\n{json.dumps(A)}")
    known = {entry.rule.name: entry for entry in load_file(path, Limits()).rules}
    path.write_text(f"\n{RULE.replace('error', after)}---\n{json.dumps(A)}")
    with ThreadPoolExecutor() as pool:
        edited, kept = pool.submit(load_file, path, Limits(), known=known).result().rules
    assert edited.rule is not known["deploy"].rule
    assert kept.rule is known["a"].rule
    assert kept.line == known["a"].line + 1


def test_rules_share_equal_parts_but_not_those_that_are_spelt_otherwise():
    rules = [
        f"- {{name: r{n}, source: {{kind: webhook}}, actions: [{{kind: log, text: {text}}}]}}\n"
        for n, text in enumerate(["1.1", "1.10", "1.10"])
    ]
    first, second, third = (entry.rule for entry in load("".join(rules)).rules)
    assert [rule.actions[0].text for rule in (first, second, third)] == ["1.1", "1.10", "1.10"]
    assert first.source is third.source


@pytest.mark.parametrize("seed", range(5))
def test_a_rule_loads_among_similar_ones_as_it_does_alone(seed):
    chance = random.Random(seed)
    choices = {
        "description": [None, "text", 1.5, []],
        "source": [{"kind": "webhook"}, {"kind": "cron", "every": "1h"}, {"kind": "cron"}],
        "conditions": [None, [{"field": "$.a[*]", "op": "added"}], [{"field": "$.a", "op": "nearly"}]],
        "for_each": [None, None, "added", "$.a[*]"],
        "actions": [LOG, [{"kind": "log", "text": "{{ item }}"}]],
    }
    documents = [
        {"name": chance.choice(["r", "r", "r", "no name "]) + str(number)}
        | {key: value for key, values in choices.items() if (value := chance.choice(values)) is not None}
        for number in range(60)
    ]

    def result(*files):
        rules = [(each.rule, each.rule.model_fields_set, each.document) for f in files for each in f.rules]
        return rules, {(each.rule, each.path, each.message) for f in files for each in f.problems}

    valid = [each for each in documents if load_data(each).rules]
    assert len(valid) > 1
    mixed = [{**each, "name": f"first-{each['name']}"} for each in valid] + documents[:30]
    assert result(load_data(mixed)) == result(*map(load_data, mixed))
