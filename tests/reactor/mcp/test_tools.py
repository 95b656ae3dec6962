"""What a model sees: the list of tools, their errors and the size of their replies."""

import json

import pytest
from jsonschema import Draft202012Validator

from reactor.mcp.replies import MAX_REPLY_LENGTH
from tests.support.mcp import Refusal, over_http, scope_headers

HOOK = {"kind": "webhook"}
LOG = [{"kind": "log", "text": "{{ payload.text }}"}]
RULE_TOOLS = (
    "define update list status test history diff remove pause resume run workflow probe explain backtest"
)
CRON_TOOLS = "create list next delete pause resume run suggest accept reject add update remove"


@pytest.fixture
def agent(shared, folder):
    with over_http(shared, folder) as conversation:
        yield conversation


def schemas_within(schema):
    yield schema
    for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from schemas_within(inner)


def test_the_tool_list_is_whole_small_and_plain(agent):
    tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in agent.tools()]
    names = [f"reactor_{each}" for each in RULE_TOOLS.split()] + [
        f"cron_{each}" for each in CRON_TOOLS.split()
    ]
    assert sorted(tool["name"] for tool in tools) == sorted(names)
    assert len(json.dumps(tools, separators=(",", ":"))) < 24_000
    plain = {
        "type",
        "description",
        "properties",
        "required",
        "items",
        "enum",
        "default",
        "minimum",
        "maximum",
    }
    for tool in tools:
        assert 0 < len(tool["description"]) <= 1024
        Draft202012Validator.check_schema(tool["inputSchema"])
        for schema in schemas_within(tool["inputSchema"]):
            assert schema.keys() <= plain and isinstance(schema["type"], str), tool["name"]
            assert schema["type"] != "array" or "items" in schema
    assert "cron_suggest" in agent.client.instructions


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("reactor_define", {"name": "x", "source": HOOK, "action": LOG}, 'did you mean "actions"'),
        (
            "reactor_define",
            {"name": "x", "source": HOOK, "actions": LOG, "conditions": [{"field": "$.a", "op": "equals"}]},
            r'^conditions\[0\].*did you mean "eq"',
        ),
        ("reactor_define", {"source": HOOK, "actions": LOG}, "name: Field required"),
        ("reactor_define", {"name": "x", "rules": []}, "one rule's keys"),
        ("reactor_status", {"nam": "x"}, 'did you mean "name"'),
        ("reactor_lists", {}, 'did you mean "reactor_list"'),
        ("reactor_history", {"limit": 5000}, "limit: .* 100"),
        ("reactor_probe", {"source": HOOK}, "cannot be read on demand"),
        ("cron_add", {"prompt": "x"}, 'one of "cron"'),
        ("cron_add", {"prompt": " ", "cron": "@daily"}, 'needs its "prompt"'),
        ("cron_add", {"prompt": "x", "cron": "0 25 * * *"}, "not a valid hour"),
        ("cron_add", {"prompt": "x", "at": "2020-01-01T00:00:00Z"}, "has passed; give a time after now"),
        ("cron_add", {"prompt": "x", "cron": "@daily", "time_zone": "Asia/Shangai"}, "Asia/Shanghai"),
        ("cron_add", {"prompt": "x" * 200_000, "cron": "@daily"}, "move long text to a file"),
        ("cron_create", {"cron": "@daily", "kind": "workflow"}, 'needs its "workflow"'),
        ("reactor_history", {"rule": "x"}, 'did you mean "name"'),
    ],
)
def test_an_error_says_what_to_change(agent, tool, arguments, said):
    with pytest.raises(Refusal, match=said):
        agent.text(tool, **arguments)


def test_nulls_and_structures_sent_as_text_are_understood(agent, name):
    reply = agent.reactor_define(name=name, source=json.dumps(HOOK), actions=json.dumps(LOG), goal=None)
    assert reply["state"] == "active"


def test_replies_are_bounded_and_still_json(shared, agent, name, folder):
    agent.reactor_define(name=name, source=HOOK, actions=LOG + [{"kind": "log", "text": "x"}] * 60)
    for _ in range(3):
        run = shared.fire(name, {"text": '"\x01' * 10_000})
    shared.wait(run)
    (folder / "big.json").write_text(json.dumps([{"number": n} for n in range(5000)]))
    for text in (
        agent.text("reactor_status", name=name),
        agent.text("reactor_history", name=name),
        agent.text("reactor_history", run=run),
        agent.text("reactor_test", name=name),
        agent.text("reactor_probe", source={"kind": "file-watch", "path": "big.json"}),
    ):
        assert len(text) <= MAX_REPLY_LENGTH and json.loads(text)
    assert agent.reactor_status(name=name)["state"] == "active"


def test_plain_http_calls_the_same_tools_with_a_scope_for_each_call(shared, agent, folder):
    def call(tool, session, **arguments):
        return shared.request(
            "POST", f"/api/tools/{tool}", arguments, scope_headers(folder, session), "agent"
        ).json

    listed = shared.request("GET", "/api/tools", token="agent").json
    assert [tool["name"] for tool in listed["tools"]] == [tool.name for tool in agent.tools()]
    assert listed["instructions"] == agent.client.instructions
    made = json.loads(call("cron_add", "会话 1", prompt="x", cron="0 0 29 2 *")["text"])
    assert made["session"] == "会话 1"
    assert made["id"] in call("cron_list", "会话 1")["text"]
    assert made["id"] not in call("cron_list", "another")["text"]
    assert call("cron_delete", "another", id=made["id"])["is_error"] is True


def test_a_client_without_a_folder_works_in_a_scratch_one(shared, name, sandbox):
    with over_http(shared, folder=False) as agent:
        reply = agent.reactor_define(name=name, source=HOOK, actions=[{"kind": "shell", "run": "touch made"}])
    assert shared.wait(shared.fire(name))["status"] == "succeeded"
    assert [str(path.parent) for path in shared.home.glob("scratch/*/made")] == [reply["workspace"]]
