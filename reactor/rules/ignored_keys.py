"""Finds the keys of a rule that would have no effect.

This is no part of the rule's model, since a rule that is stored with such a key must still open.
"""

from collections.abc import Iterator

from executor.actions.prompt import PromptAction
from executor.actions.workflow import WorkflowAction
from reactor.rules.schema import SPEND_KEYS, Rule

IgnoredKey = tuple[tuple[str | int, ...], str]

_SANDBOX_KEYS = frozenset({"sandbox", "network", "read", "write"})
_NO_AGENT = "this rule starts no agent; remove it, or add a goal or a prompt"


def ignored_keys(rule: Rule, *, confined: bool) -> Iterator[IgnoredKey]:
    """The place of each, and the message. All commands of a `confined` rule run in the agent's sandbox."""
    # What a workflow holds is not known here, so it counts as a prompt.
    if rule.goal is not None or any(isinstance(a, PromptAction | WorkflowAction) for a in rule.all_actions()):
        found = _with_agent(rule)
    else:
        found = _without_agent(rule, sandboxed=confined or rule.clones)
    for path, why in (*found, *_about_the_change(rule)):
        yield path, f'"{path[-1]}" would be ignored, since {why}'


def _without_agent(rule: Rule, *, sandboxed: bool) -> Iterator[IgnoredKey]:
    for key in sorted(rule.agent.model_fields_set):
        if key not in _SANDBOX_KEYS:
            yield ("agent", key), _NO_AGENT
        elif not sandboxed:
            yield ("agent", key), "this rule starts no agent, and its commands run as you; remove it"
    for key in SPEND_KEYS:
        if getattr(rule.guards.budget, key) is not None:
            yield ("guards", "budget", key), _NO_AGENT
    for key in ("review", "protect"):
        if getattr(rule, key) is not None and not rule.clones:
            yield (key,), _NO_AGENT


def _with_agent(rule: Rule) -> Iterator[IgnoredKey]:
    agent = rule.agent
    if agent.repair and all(check.kind == "http" for check in rule.verify):
        yield ("agent", "repair"), 'it needs a file or command check in "verify"; add one, or remove it'
    elif agent.repair and rule.goal is None and not isinstance(rule.actions[-1], PromptAction):
        yield ("agent", "repair"), 'the last of "actions" is no prompt; move later steps to "on_success"'
    if agent.sandbox == "off":
        for key in ("read", "write"):
            if getattr(agent, key):
                yield ("agent", key), "there is no sandbox to open; remove it, or `sandbox: off`"
        if "network" in agent.model_fields_set and not agent.network:
            yield ("agent", "network"), "only the sandbox can cut the network; remove it, or `sandbox: off`"
    if not rule.worker:
        return
    if rule.session:
        yield ("session",), 'a worker keeps no conversations; remove it, or "worker"'
    for key in ("actions", "on_success", "on_failure", "on_clear"):
        for index, action in enumerate(getattr(rule, key)):
            if isinstance(action, PromptAction) and action.session:
                yield (key, index, "session"), 'a worker keeps no conversations; remove it, or "worker"'


def _about_the_change(rule: Rule) -> Iterator[IgnoredKey]:
    if rule.protect and not any(check.runs_commands for check in rule.verify):
        yield ("protect",), 'only a "command" check runs again without the changes; add one to "verify"'
    for key in ("review", "protect"):
        if rule.in_place and getattr(rule, key) is not None:
            yield (key,), "work in place has no change to look at; remove it, or in_place"
