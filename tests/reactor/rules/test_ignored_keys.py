"""A key that would have no effect is a mistake, except in a rule that is stored already."""

import json

import pytest

from reactor.rules.ignored_keys import ignored_keys
from reactor.rules.loading.loader import load_found, load_text
from reactor_core.limits import Limits

LOG, PROMPT = {"kind": "log", "text": "a"}, {"kind": "prompt", "text": "a"}
EXISTS = {"kind": "file-exists", "path": "a"}


def text_of(keys):
    return json.dumps({"name": "job", "source": {"kind": "webhook"}, **keys}).encode()


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({"actions": LOG, "agent": {"max_steps": 3}}, "agent.max_steps"),
        ({"actions": LOG, "agent": {"network": False}}, "agent.network"),
        ({"actions": LOG, "guards": {"budget": {"tokens_per_day": 9}}}, "guards.budget.tokens_per_day"),
        ({"actions": LOG, "review": False}, "review"),
        ({"goal": "a", "protect": ["a"], "verify": EXISTS}, "protect"),
        ({"goal": "a", "agent": {"repair": 1}}, "agent.repair"),
        ({"actions": [PROMPT, LOG], "agent": {"repair": 1}, "verify": EXISTS}, "agent.repair"),
        ({"goal": "a", "agent": {"sandbox": "off", "network": False}}, "agent.network"),
        ({"goal": "a", "workspace": {"path": ".", "in_place": True}, "review": False}, "review"),
        ({"actions": [PROMPT | {"session": "a"}], "worker": "far"}, "actions.0.session"),
    ],
)
def test_a_file_is_refused_and_a_stored_rule_opens(keys, path):
    [mistake] = load_found(text_of(keys), "job.yaml", Limits()).problems
    assert (".".join(map(str, mistake.path)), "would be ignored" in mistake.message) == (path, True)
    assert load_text(text_of(keys), "job (defined)", Limits()).rules


def test_the_sandbox_keys_count_for_the_commands_of_an_agents_rule():
    keys = {"actions": {"kind": "shell", "run": "true"}, "agent": {"network": True}}
    [loaded] = load_text(text_of(keys), "job", Limits()).rules
    assert not list(ignored_keys(loaded.rule, confined=True))
