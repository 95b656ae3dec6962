# The tables hold whole messages, one a line.
# ruff: noqa: E501
import json

import pytest

from reactor.rules.loading.loader import load_data
from tests.support.rule_text import RULE, load, problems, short_rule

EDITS = [
    ("op: eq", "op: equals", '6: unknown op "equals"; did you mean "eq"?'),
    ("kind: webhook", "kind: Webhook", '3: unknown source "Webhook"; did you mean "webhook"?'),
    ("kind: log", "kind: logs", '9: unknown action "logs"; did you mean "log"?'),
    ("name:", "Name:", '1: unknown key "Name"; did you mean "name"?'),
    ("text:", "txt:", '10: unknown key "txt"; did you mean "text"?'),
    ("text:", "message:", '10: unknown key "message"; did you mean "text"?'),
    ("conditions:", "when:", '4: unknown key "when"; did you mean "conditions"?'),
    ("kind: webhook", "kind: webhook\n  pth: a", '4: unknown key "pth"; did you mean "path"?'),
    ("kind: webhook", "kind: webhook\n  auth:\n    kind: github\n    secrt: x", '6: unknown key "secrt"; did you mean "secret"?'),
    ("kind: webhook", "kind: webhook\n  risk: high", '4: unknown key "risk" here; it belongs at the top of the rule'),
    ("kind: webhook", "kind: webhook\n  auth: github", '4: the key "secret" is missing; add it'),
    ("kind: webhook", "kind: file-watch\n  path: a\n  changes: [added]", '5: unknown change "added"; use one of: created, deleted, modified'),
    ("kind: webhook", "kind: file-watch\n  path: [a, b]", '4: "path" must be text, not a list; give one value, or put quotes around it'),
    ("kind: webhook", "kind: http-poll\n  url: '{{ payload.x }}'", '4: a source can use only "env" and "vars" in its templates, not "payload"'),
    ("    text: seen\n", "", '9: the key "text" is missing; add it'),
    ("name: deploy", "name: my rule", '1: the name "my rule" must start with a letter or digit, and hold only those and "-", "_" or "."; try "my-rule"'),
    ("text: seen", "text: [a]", '10: "text" must be text, not a list; put quotes around it'),
    ("text: seen", "text:", '10: "text" is empty; give it text, or remove it'),
    ("kind: webhook", "kind: cron\n  cron: */5 * * * *", '4: a value that starts with "*" needs quotes; write cron: "*/5 * * * *"'),
    ("text: seen", "text: {{ x }}", '10: a value that starts with "{{" needs quotes, as in "{{ payload.name }}"'),
    ("text: seen", "text: {{ x }} y", '10: a value that starts with "{{" needs quotes; write text: "{{ x }} y"'),
    ("text: seen", "text: a: b", '10: a value that holds ": " needs quotes; write text: "a: b"'),
    ("text: seen", "text: [ -f a ] && b", '10: a value that starts with "[" needs quotes; write text: "[ -f a ] && b"'),
    ("text: seen", 'text: "a" b', "10: a value that goes on after its closing quote needs quotes; write text: '\"a\" b'"),
    ("text: seen", "text: ! grep a", '10: YAML reads "!" as a tag; put quotes around a value that starts with "!"'),
    ("text: seen", "text: 'open", "10: the quote that opens here is never closed"),
    ("value: error", 'value: "\\d+"', "7: a backslash starts an escape inside double quotes; use single quotes, or write \\\\"),
    ("value: error", "value: “error”", '7: curly quotes do not quote in YAML; write "error"'),
    ("  - field: $.status\n    op: eq\n    value: error", "  - {field: $.a[*], op: changed}", '5: inside { } or [ ] this value needs quotes; write field: "$.a[*]"'),
    ("name: deploy", "```yaml\nname: deploy", "1: remove the ``` lines; they are Markdown, not part of the file"),
    ("  kind: webhook", "\tkind: webhook", "3: a tab cannot indent YAML; use spaces"),
    ("    op: eq", "   op: eq", "6: the indentation does not line up; keys of one mapping, and dashes of one list, share a column"),
    ("    op: eq", "    op:eq", '6: this line needs a colon and a space after its key, as in "key: value"'),
    ("name: deploy", "name：deploy", "1: this line has a fullwidth colon (U+FF1A); replace it with a plain colon and a space"),
    ("name: deploy", "name:\xa0deploy", "1: this line has a no-break space (U+00A0); replace it with a plain space"),
    ("  kind: webhook", "\xa0\xa0kind: webhook", "3: this line has a no-break space (U+00A0); replace it with a plain space"),
    ("value: error", "value: error\xa0", "7: this line has a no-break space (U+00A0); replace it with a plain space"),
]  # fmt: skip

ADDITIONS = [
    ("cooldown: 5m", 'unknown key "cooldown" here; it belongs under guards'),
    ("on_success: [{kind: log, text: a, approve: true}]", 'unknown key "approve"; to be asked first, write risk: high'),
    ("approve: [write_file]", 'unknown key "approve" here; it belongs under agent'),
    ("maxSteps: 5", 'unknown key "maxSteps" here; it belongs under agent'),
    ("guards: {runs_per_day: 5}", 'unknown key "runs_per_day" here; it belongs under guards.budget'),
    ("path: a", 'unknown key "path" here; it belongs under source'),
    ("guards: {cooldown:5m}", 'unknown key "cooldown:5m"; write a colon and a space after the key: cooldown: 5m'),
    ("guards: {budget: {zzz: 1}}", 'unknown key "zzz"; the keys here are runs_per_day, tokens_per_day, cost_per_day, tokens_per_run'),
    ("guards: {cooldown: soon}", '"soon" is not a duration; write it like 500ms, 30s, 5m, 1h30m or 2d'),
    ("requires: [git]", '"requires" must be a mapping of keys, not a list; its keys are programs, files, network'),
    ("guards: {batch: 5}", '"batch" must be a mapping of keys, not 5; its keys are size, wait'),
    ("guards: {batch: {count: 3}}", 'unknown key "count"; did you mean "size"?'),
    ("guards: {batch: {timeout: 1m}}", 'unknown key "timeout"; did you mean "wait"?'),
    ("guards: {debounce: {window: 1m}}", 'unknown key "window"; did you mean "wait"?'),
    ("verify: [{kind: file-contains, path: a, pattern: b}]", 'unknown key "pattern"; did you mean "matches"?'),
    ("timeout: 5m\nverify: [{kind: command, run: a}]", 'unknown key "timeout" here; it belongs under verify or agent'),
    ("on_success: [{kind: log, text: a, name: b}]", 'unknown key "name"; the keys here are kind, when, risk, text'),
    ("trigger: level", 'unknown trigger "level"; use one of: edge, every'),
    ("risk: High", 'unknown risk "High"; did you mean "high"?'),
    ("risk: 3", '"risk" must be one of low, high, not 3'),
    ("enabled: perhaps", '"enabled" must be true or false, not "perhaps"'),
    ("retries: -1", '"retries" must be 0 or more'),
    ("retries: 1.5", '"retries" must be a whole number, not 1.5'),
    ("agent: {tools: search}", '"tools" must be a list, not "search"; start each item with "- ", or put [ ] around them'),
    ("agent: {tools: [serch]}", 'unknown value "serch"; did you mean "search"?'),
    ("on_clear: [{kind: log, text: a}]", '"on_clear" runs when an edge ends; add trigger: edge'),
    ("tests: [{paylod: 1, expect: fires}]", 'unknown key "paylod"; did you mean "payload"?'),
    ("tests: [{payload: 1, expect: fire}]", 'unknown outcome "fire"; did you mean "fires"?'),
    ("name: other", 'the key "name" appears twice here; keep one, or start each rule with "- name:" to make a list'),
]  # fmt: skip


WORKSPACE_SLIPS = [
    ("workspace:\n  path: a\n  inplace: true", '13: unknown key "inplace"; did you mean "in_place"?'),
    ("workspace: a\nin_place: true", '12: unknown key "in_place" here; it belongs under workspace'),
    ("repo: a", '11: unknown key "repo" here; it belongs under workspace'),
    ("workspace:\n  repo: a\n  branch: main", '13: unknown key "branch"; did you mean "ref"?'),
    ("workspace:\n  url: a", '12: unknown key "url"; did you mean "repo"?'),
    ("workspace: {repo: a}\npull_request: {token: a}", '12: unknown key "pull_request" here; it belongs under publish'),
    ("workspace: {repo: a}\npublish:\n  merge_request: {token: a}", '13: unknown key "merge_request"; did you mean "pull_request"?'),
    ("workspace: {repo: a}\npublish:\n  token: a", '13: unknown key "token" here; it belongs under publish.pull_request'),
    ("workspace: {repo: a}\npublish:\n  pull_request: {token: a, description: b}", '13: unknown key "description"; did you mean "body"?'),
    ("workspace:\n  path: a\n  review: true", '13: unknown key "review" here; it belongs at the top of the rule'),
    ("on_success:\n  - {kind: shell, run: a, net: true}", '12: unknown key "net"; did you mean "network"?'),
]  # fmt: skip


@pytest.mark.parametrize(("lines", "message"), WORKSPACE_SLIPS, ids=[lines for lines, _ in WORKSPACE_SLIPS])
def test_a_slip_in_the_workspace_keys_gets_its_line_and_its_fix(lines, message):
    assert problems(load(RULE + lines)) == [f"r.yaml:{message}"]


@pytest.mark.parametrize(
    "source",
    [
        "kind: webhook\n  path: TEMPLATE",
        "kind: webhook\n  auth: {kind: hmac, secret: a, prefix: TEMPLATE}",
        "kind: run\n  rule: TEMPLATE",
        "kind: file-watch\n  path: TEMPLATE",
        "kind: http-poll\n  select: TEMPLATE\n  url: https://a.test\n  every: 1m",
        "kind: http-poll\n  headers: {TEMPLATE: a}\n  url: https://a.test\n  every: 1m",
        "kind: command\n  env: {TEMPLATE: a}\n  run: a\n  every: 1m",
    ],
)
def test_a_source_key_that_takes_no_template_refuses_one(source):
    (problem,) = problems(load(RULE.replace("kind: webhook", source.replace("TEMPLATE", '"{{ env.A }}"'))))
    assert problem.startswith("r.yaml:4: ") and "takes no template" in problem


@pytest.mark.parametrize(("old", "new", "message"), EDITS, ids=[new for _, new, _ in EDITS])
def test_a_wrong_edit_gets_its_line_and_its_fix(old, new, message):
    assert problems(load(RULE.replace(old, new))) == [f"r.yaml:{message}"]


@pytest.mark.parametrize(("line", "message"), ADDITIONS, ids=[line for line, _ in ADDITIONS])
def test_a_wrong_key_gets_its_line_and_its_fix(line, message):
    assert problems(load(RULE + line)) == [f"r.yaml:11: {message}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workflows:\n  w:\n    - {kind: log, txt: a}", '3: unknown key "txt"; did you mean "text"?'),
        ("workflows:\n  w: []", "2: the workflow has nothing to do; give it a list of actions"),
        ("rules: []\nworkflow: {}", '2: unknown key "workflow"; did you mean "workflows"?'),
        ("rules:\n  name: a", '1: "rules" must be a list, not a mapping; start each rule with "- name: ..."'),
        ("- {name: a, key: $.b[0]}", '1: inside { } or [ ] this value needs quotes; write key: "$.b[0]"'),
        ("rules:\n  - a", '2: a rule is a mapping with a name, a source, and actions or a goal, not "a"'),
    ],
)
def test_a_wrong_section_gets_its_line_and_its_fix(text, message):
    assert problems(load(text)) == [f"r.yaml:{message}"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"text"', '"txt"', '9: unknown key "txt"; did you mean "text"?'),
        ('"seen"', '"seen", "text": "b"', '9: the key "text" appears twice'),
        ('"seen"', '"seen",', "JSON allows no comma before a closing bracket"),
        ('{\n  "name"', '```json\n{"name"', "1: remove the ``` lines"),
        ('"seen"', '"seen" // why', "9: JSON has no comments"),
        ('"seen"', "“seen”", "9: JSON needs straight double quotes"),
        ('"seen"', '\xa0"seen"', "9: this line has a non-breaking space"),
        ('"seen"', '"C:\\data"', "9: a backslash starts an escape"),
        ('"seen"', '"\\ud83d"', "9: this text holds half of a \\u surrogate pair"),
        ('"seen"', "[" * 300 + "]" * 300, "9: values nest deeper than the limit"),
        ('"seen"', "[" * 200_000, "values nest deeper than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_json_file_gets_its_line_and_its_fix(old, new, message):
    [problem] = problems(load(json.dumps(short_rule("a"), indent=2).replace(old, new), "r.json"))
    assert message in problem


def test_all_mistakes_of_a_file_are_reported_at_once_in_order():
    text = f"{RULE}risk: none\nretries: x\n---\n{RULE.replace('seen', '“a”')}description: *nowhere\n"
    assert [mistake.line for mistake in load(text).problems] == [11, 12, 23, 24]


def test_a_flood_of_mistakes_is_cut_short_and_still_marks_each_rule():
    loaded = load_data([short_rule(f"r{number}", risk="none") for number in range(150)])
    assert (len(loaded.problems), len(loaded.broken)) == (101, 150)
    assert problems(loaded)[-1] == "50 more mistakes are not shown"


def test_without_a_file_a_mistake_names_its_path():
    loaded = load_data(short_rule("a", conditions=[{"field": "$.a", "op": "equals", "value": 1}]))
    assert problems(loaded) == ['conditions[0].op: unknown op "equals"; did you mean "eq"?']


@pytest.mark.parametrize("publish", ["publish:", "publish:\n  pull_request:"])
def test_an_empty_publishing_key_is_a_mistake(publish):
    text = f"name: a\nsource: {{kind: webhook}}\ngoal: Go.\nworkspace: {{repo: /r.git}}\n{publish}\n"
    (problem,) = problems(load(text))
    assert "is empty; give it" in problem
