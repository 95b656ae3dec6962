"""The guide repeats the keys of a rule for a model. Each key must be in it, or be left out on purpose."""

import re

import pytest

from conditions.operators.base import OPERATORS
from executor.actions.base import ACTIONS, Action
from executor.checks.base import CHECKS
from reactor.mcp.guide import RULE_KEYS
from reactor.rules.schema import Rule
from sources.base import SOURCES
from sources.webhook.auth import AUTHS

REGISTRIES = {"source": SOURCES, "actions": ACTIONS, "verify": CHECKS}
LEFT_OUT = {
    ("source", "command"): {"env", "separator", "timezone"},
    ("source", "file-watch"): {"separator", "settle"},
    ("source", "http-poll"): {"each", "separator", "timeout", "timezone"},
    ("source", "webhook"): {"encoding"},
    ("actions", "notify"): {"title"},
    ("actions", "shell"): {"env", "network", "sandbox"},
    ("actions", "webhook"): {"timeout"},
    ("verify", "command"): {"env", "network", "timeout"},
    ("verify", "file-contains"): {"matches"},
    ("verify", "http"): {"headers", "method", "timeout"},
    "agent": {"approve", "backend", "command", "context", "login", "max_output", "price", "retry_for"},
    "guards": {"approval_timeout", "on_cooldown"},
    "requires": {"network"},
}
KIND = re.compile(r'\{kind:((?:"[\w-]+"\|?)+)((?:[^{}]|\{[^{}]*\})*)\}')


def keys_of(model):
    shared = ["risk"] if issubclass(model, Action) else []
    return {field.alias or name for name, field in model.model_fields.items()} - {"kind", "when", *shared}


def described_kinds(text):
    """For each `{kind:"a"|"b", ...}` in the text, the rest of what is between its braces."""
    return {kind: rest for kinds, rest in KIND.findall(text) for kind in re.findall(r"[\w-]+", kinds)}


def assert_describes(text, model, left_out):
    without_values = re.sub(r'"[^"]*"|(?<=:)\{[^{}]*\}', "", text)
    assert keys_of(model) - set(re.findall(r"\w+", without_values)) == left_out
    assert set(re.findall(r"(\w+)[?:]", without_values)) <= keys_of(model)


def test_the_top_level_keys_are_the_rules_own():
    assert keys_of(Rule) - RULE_KEYS.keys() == {
        "name",
        "protect",
        "publish",
        "retry_delay",
        "tests",
        "worker",
    }
    assert RULE_KEYS.keys() <= keys_of(Rule)


@pytest.mark.parametrize("key", REGISTRIES)
def test_exactly_the_built_in_kinds_are_described(key):
    assert described_kinds(RULE_KEYS[key]["description"]).keys() == REGISTRIES[key].built_in.keys()


@pytest.mark.parametrize(
    ("key", "kind"), [(key, kind) for key, registry in REGISTRIES.items() for kind in registry.built_in]
)
def test_a_kind_is_described_with_its_own_keys(key, kind):
    text = described_kinds(RULE_KEYS[key]["description"])[kind]
    assert_describes(text, REGISTRIES[key][kind], LEFT_OUT.get((key, kind), set()))


@pytest.mark.parametrize("key", ["agent", "guards", "requires"])
def test_a_group_of_options_is_described_with_its_own_keys(key):
    text = RULE_KEYS[key]["description"].replace("These wait for the owner:", "")
    assert_describes(text, Rule.model_fields[key].annotation, LEFT_OUT[key])


def test_every_webhook_auth_that_checks_a_secret_is_named():
    webhook = described_kinds(RULE_KEYS["source"]["description"])["webhook"]
    assert described_kinds(webhook).keys() == AUTHS.built_in.keys() - {"none"}


def test_exactly_the_built_in_operators_are_named():
    named = re.search(r"op: ([a-z ]+)\.", RULE_KEYS["conditions"]["description"])[1]
    assert set(named.split()) == OPERATORS.built_in.keys()
