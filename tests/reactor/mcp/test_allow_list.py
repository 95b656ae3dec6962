"""What a rule's own text may reach for. Nothing here runs, so no address is ever contacted."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

import pytest

from executor.actions.base import Action
from reactor.permissions.allow_list import AllowList
from reactor.permissions.folders import folder_problem
from reactor.permissions.review import RuleSetReviewer
from reactor.rules.definition import Definition, Origin, Provenance
from reactor.rules.schema import Rule, Workflow

LOG = [{"kind": "log", "text": "x"}]


@pytest.fixture
def allow_list(tmp_path):
    return AllowList(tmp_path / "project", tmp_path / "reactor", 7878, "openai:usual", 60, ZoneInfo("UTC"))


def needs(allow_list, **keys):
    document = {"name": "x", "source": {"kind": "webhook"}, "actions": LOG, **keys}
    return allow_list.of_rule(Rule.model_validate(document), document, time.time()).needs


@pytest.mark.parametrize(
    "url",
    [
        "http://169.254.0.1/",
        "http://2851995649/",
        "http://0xa9fe0001",
        "http://[::ffff:169.254.0.1]/",
        "http://a.test@169.254.0.1/",
        "http://Metadata.Google.Internal./",
        "http://localhost:7878/hooks/deploy",
        "https://{{ payload.host }}.a.test/",
        "https://a.test{{ payload.rest }}",
        "https://a.test/{{ payload.rest | as_url }}",
        "{{ 'https://a.test' }}",
    ],
)
def test_a_url_must_be_written_out_and_lead_to_no_credentials(allow_list, url):
    assert needs(allow_list, actions=[{"kind": "webhook", "url": url}])
    assert needs(allow_list, verify=[{"kind": "http", "url": url}])


@pytest.mark.parametrize(
    "to",
    [
        "dbus://",
        "syslog://",
        "macosx://",
        "fcm://project/device?keyfile=/keys.json",
        "discord://id/token?template=/keys.json",
        "discord://id/token?format=text;template=/keys.json",
        "discord://id/token?%74emplate=/keys.json",
        "ntfy://topic, syslog://",
        "{{ rule.description }}",
        "json://localhost:7878/hooks/deploy",
    ],
)
def test_a_message_may_not_reach_local_things(allow_list, to):
    assert needs(allow_list, actions=[{"kind": "notify", "to": to, "text": "x"}])


@pytest.mark.parametrize(
    "keys",
    [
        {"actions": [{"kind": "webhook", "url": "https://a.test/{{ payload.id }}?q={{ payload.q }}"}]},
        {"actions": [{"kind": "webhook", "url": "http://127.0.0.1:3000"}]},
        {
            "actions": [
                {"kind": "notify", "to": ["ntfys://topic?priority=high", "tgram://1:a/2"], "text": "x"}
            ]
        },
        {"actions": [{"kind": "shell", "run": "env | grep {{ payload.env }}"}], "workspace": "./sub"},
        {"source": {"kind": "file-watch", "path": "logs/../**/*.json"}},
        {"source": {"kind": "webhook", "auth": {"kind": "github", "secret": "given"}}},
        {
            "agent": {
                "model": "openai:usual",
                "backend": "builtin",
                "max_steps": 5,
                "timeout": "5m",
                "repair": 1,
            }
        },
        {"requires": {"programs": ["git"], "files": ["a.txt"]}, "retries": 0, "risk": "high"},
        {"description": "About {{ env.X }}", "verify": [{"kind": "file-exists", "path": "out/a.md"}]},
    ],
)
def test_everyday_rules_need_nothing(allow_list, keys):
    assert needs(allow_list, **keys) == ()


GOAL = {"actions": [], "goal": "Do it."}
SHELL = {"kind": "shell", "run": "make"}


@pytest.mark.parametrize(
    "keys",
    [
        {"setup": [SHELL]},
        {"review": True},
        {"workspace": {"path": "sub", "in_place": False}},
        {"output": {"level": ["low", "high"]}, "session": "pr-{{ payload.number }}"},
        {"review": None, "protect": None, "on_success": [SHELL | {"network": False}]},
    ],
)
def test_a_private_copy_with_the_usual_checks_needs_nothing(allow_list, keys):
    assert needs(allow_list, **GOAL, **keys) == ()


@pytest.mark.parametrize(
    ("keys", "need"),
    [
        ({"workspace": {"path": ".", "in_place": True}}, "work directly in ., with no private copy"),
        ({"workspace": {"repo": "../other", "ref": "dev"}}, "work in a fresh clone of ../other at dev"),
        (
            {"on_success": [{"kind": "log", "text": "{{ vars.stage }}"}]},
            "values from the owner's vars (stage)",
        ),
        (
            {"output": {"schema": {"pattern": "(a+)+b"}}},
            "an output schema with a pattern or a $ref, whose check can hold up the daemon",
        ),
        ({"protect": []}, "protect: [], in place of the usual protected files"),
        ({"protect": "a.txt"}, "protect: [a.txt], in place of the usual protected files"),
        ({"review": False}, "review: false, which delivers a change that would otherwise wait for you"),
        ({"setup": [SHELL | {"network": True}]}, "a command with network: true"),
        ({"setup": [SHELL | {"network": ["a.test"]}]}, "a command with network: [a.test]"),
        ({"agent": {"network": ["a.test"]}}, "agent.network: ['a.test']"),
        (
            {"agent": {"mcp": {"a": {"command": "b"}}}},
            "agent.mcp: {'a': {'command': ['b']}}, whose servers run as you, outside the sandbox",
        ),
        ({"verify": [SHELL | {"kind": "command", "network": True}]}, "a command with network: true"),
        (
            {"on_success": [SHELL | {"risk": "high", "sandbox": "off"}]},
            "a command with sandbox: off, which fails in a rule that an agent defined",
        ),
        ({"setup": [SHELL | {"env": {"A": "b"}}]}, "a command's own env (A)"),
    ],
)
def test_any_other_way_for_a_change_is_a_need(allow_list, keys, need):
    assert needs(allow_list, **GOAL, **keys) == (need,)


def test_a_workflows_step_with_network_is_a_need(allow_list):
    steps = [SHELL | {"network": True}]
    assert allow_list.of_workflow(Workflow.model_validate(steps), steps).needs == (
        "a command with network: true",
    )


def test_the_needs_of_publishing_hold_no_credentials(allow_list):
    request = {"token": "secret-1", "api_url": "https://me:secret-2@git.test/api/v1"}
    workspace = {"repo": "https://me:secret-3@git.test/a/b.git"}
    assert needs(
        allow_list, **GOAL, workspace=workspace, publish={"branch": "fix", "pull_request": request}
    ) == (
        "work in a fresh clone of https://git.test/a/b.git",
        "a push to the branch fix, with your git credentials",
        "a pull request, through https://git.test/api/v1",
    )


@pytest.mark.parametrize(
    ("keys", "has_more"),
    [
        ({}, False),
        ({"review": True}, False),
        ({"review": False}, True),
        ({"protect": []}, True),
        ({"workspace": {"path": ".", "in_place": True}}, True),
        ({"on_success": [SHELL | {"network": True}]}, True),
    ],
)
def test_a_conversation_is_not_shared_with_a_rule_whose_changes_go_further(tmp_path, keys, has_more):
    def definition(name, origin, **more):
        prompt = {"kind": "prompt", "text": "x", "session": "chat"}
        document = {
            "name": name,
            "source": {"kind": "webhook"},
            "workspace": ".",
            "actions": [prompt],
            **more,
        }
        return Definition(
            Rule.model_validate(document), document, Provenance(origin, tmp_path, session="chat")
        )

    reviewer = RuleSetReviewer({"owners": definition("owners", Origin.FILE, **keys)}, {})
    need = 'turns in a conversation that "owners" continues with other powers'
    assert reviewer.review(definition("agents", Origin.AGENT)).needs == (need,) * has_more


def test_a_plugins_kind_is_off_the_list(allow_list):
    class Reboot(Action):
        kind: Literal["reboot"] = "reboot"

    assert needs(allow_list, actions=[Reboot()]) == ("the reboot action, which a plugin adds",)


def test_only_a_rule_that_uses_its_folder_is_held_to_it(allow_list):
    at_the_root = replace(allow_list, folder=Path("/"))
    assert needs(at_the_root) == ()
    assert needs(at_the_root, actions=[{"kind": "shell", "run": "true"}])


@pytest.mark.parametrize("folder", ["/tmp", "/var", "/usr/bin", "/proc/1", "~/.config/systemd", "~/.ssh/old"])
def test_shared_and_system_folders_are_no_projects(folder, tmp_path):
    assert folder_problem(Path(folder).expanduser().resolve(), tmp_path)
    assert folder_problem(Path.home().resolve() / "code" / "shop", tmp_path) is None
