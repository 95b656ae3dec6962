import json

import pytest

from reactor.importers import import_dsh
from reactor_core.errors import InvalidInput
from reactor_core.templates import render_json, render_text
from tests.support.rule_text import load, names, problems


def stored(**keys):
    return {
        "id": "reactor_1_abc",
        "name": "Release watch",
        "source": {"kind": "http-poll", "target": "https://example.com/latest", "intervalMs": 300000},
        "conditions": [],
        "actions": [{"kind": "webhook", "target": "https://example.com/hook"}],
        "enabled": True,
        "ruleState": {"failureCount": 0},
        **keys,
    }


def convert(*entries):
    imported = import_dsh(json.dumps({"version": 1, "rules": entries}))
    loaded = load(imported.yaml_text)
    assert (problems(loaded), names(loaded)) == ([], imported.rules)
    return [entry.document for entry in loaded.rules], imported.left_out


def test_a_plain_rule_carries_over_whole():
    [rule], left_out = convert(stored(cooldownMs=90000, aggregationWindowMs=1500, enabled=False))
    assert left_out == []
    assert (rule["name"], rule["description"], rule["enabled"]) == ("release-watch", "Release watch", False)
    assert rule["source"] == {"kind": "http-poll", "url": "https://example.com/latest", "every": "5m"}
    assert rule["guards"] == {"cooldown": "90s", "on_cooldown": "skip", "debounce": "1500ms"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"kind": "command", "target": "git log -1"}, {"run": "git log -1"}),
        ({"kind": "file-watch", "target": "/a.json", "intervalMs": 5}, {"path": "/a.json", "existing": True}),
        ({"kind": "webhook", "target": "/"}, {"path": "reactor/webhook"}),
    ],
)
def test_each_source_gets_its_own_keys_and_a_note(source, expected):
    [rule], left_out = convert(stored(source=source))
    assert (rule["source"], len(left_out)) == ({"kind": source["kind"], **expected}, 1)


def test_conditions_keep_their_meaning():
    conditions = [
        {"field": "$.items.0['build id']", "op": "eq", "value": None},
        {"field": "$.tag", "op": "exists", "value": True},
    ]
    [rule], _ = convert(stored(conditions=conditions, conditionLogic="OR"))
    leaves = [
        {"field": '$.items[0]["build id"]', "op": "eq", "value": None},
        {"field": "$.tag", "op": "exists"},
    ]
    assert rule["conditions"] == [{"any": leaves}]


def test_placeholders_read_the_payload_in_either_spelling():
    action = {"kind": "agent-talk", "target": "{{tag}} {{ payload.files.0.file-name }} {% x"}
    [rule], _ = convert(stored(actions=[action]))
    scope = {"payload": {"tag": "v2", "files": [{"file-name": "a.py"}]}}
    assert render_text(rule["actions"][0]["text"], scope) == "v2 a.py {% x"


def test_a_receiver_gets_the_body_that_it_knows():
    action = {"kind": "webhook", "target": "https://example.com/hook", "payload": {"text": ["{{tag}}", 1]}}
    [rule], _ = convert(stored(actions=[action]))
    body = render_json(rule["actions"][0]["json"], {"payload": {"tag": 2}, "event": {"time": "now"}})
    assert body == {"text": ["{{tag}}", 1], "_reactor": {"payload": {"tag": 2}, "triggeredAt": "now"}}


def test_a_goal_keeps_its_limits_and_its_approval():
    constraints = {
        "workingDir": "/srv/widget",
        "maxSteps": 25,
        "timeoutMinutes": 10,
        "allowedTools": ["shell", "file_read", "browser"],
        "budget": {"maxTokensPerRun": 5000, "maxRunsPerDay": 0},
        "requiredCapabilities": ["git", "network"],
        "verify": {"type": "command", "cmd": "npm test", "timeoutMs": 15000},
    }
    keys = {"mode": "goal", "goal": "Update.", "actions": [], "riskLevel": "high", "requireApproval": True}
    [rule], left_out = convert(stored(constraints=constraints, **keys))
    tools = ["run_command", "read_file", "search"]
    assert rule["agent"] == {"max_steps": 25, "timeout": "10m", "tools": tools, "network": True}
    assert (rule["goal"], rule["workspace"], rule["risk"]) == ("Update.", "/srv/widget", "high")
    assert rule["guards"] == {"budget": {"tokens_per_run": 5000}}
    assert rule["requires"] == {"programs": ["git"], "network": True}
    assert rule["verify"] == [{"kind": "command", "run": "npm test", "timeout": "15s"}]
    assert left_out == [
        "release-watch: the agent now works in a copy of workingDir; its change arrives once verified",
        'release-watch: the agent has no tool "browser"',
    ]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (stored(conditions=[{"field": "$.a", "op": "matches", "value": "(?<=a)b"}]), "conditions[0].value"),
        (stored(conditions=[{"field": "a", "op": "exists"}]), "never had a value"),
        (stored(source={"kind": "mqtt"}), 'unknown kind "mqtt"'),
        (stored(actions=[]), "nothing to do"),
        (7, "must be a mapping"),
    ],
)
def test_a_rule_that_cannot_be_carried_over_is_named_and_the_rest_arrive(entry, reason):
    rules, [sentence] = convert(stored(), entry, stored())
    assert [rule["name"] for rule in rules] == ["release-watch", "release-watch-2"]
    assert sentence.startswith("rule 2") and reason in sentence


def test_an_unknown_key_is_named():
    _, left_out = convert(stored(source={**stored()["source"], "proxy": "p", "_comment": "c"}))
    assert left_out == ['release-watch: the key "proxy" has no counterpart']


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"version": 2, "rules": []}',
        '{"version": 1',
        "0 9 * * * a",
        json.dumps(stored(name="\ud800")),
    ],
)
def test_another_kind_of_file_is_refused(text):
    with pytest.raises(InvalidInput):
        import_dsh(text)
