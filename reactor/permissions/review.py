"""Judges an agent's rule beside the other rules and workflows, which may change after it is defined."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from executor.actions.base import Action
from executor.actions.prompt import PromptAction
from executor.actions.session import is_shared
from executor.shared_keys import CommandKeys
from executor.spec.work import workflow_names
from reactor.permissions.allow_list import change_needs
from reactor.rules.definition import (
    ConfirmationState,
    Definition,
    Grant,
    Origin,
    Provenance,
    WorkflowDefinition,
    reachable_workflows,
)
from reactor_core.parsing.json_text import dump

_POWER_OPTIONS = {"backend", "command", "sandbox", "network", "mcp", "env", "read", "write"}


@dataclass(frozen=True, slots=True)
class Review:
    """What one rule needs the owner to confirm, given all other rules and workflows."""

    definition: Definition
    needs: tuple[str, ...]
    workflows: dict[str, WorkflowDefinition]
    """All workflows that the rule reaches."""
    starts_agent: bool
    """It has a goal, or reaches a prompt. A workflow that Reactor does not know is not counted."""

    @property
    def grant(self) -> Grant:
        """What a confirmation would cover. The owner's own workflows are free to change under it."""
        provenance = self.definition.provenance
        written = {
            name: flow.document
            for name, flow in sorted(self.workflows.items())
            if flow.provenance.origin is Origin.AGENT
        }
        places = [provenance.base, provenance.claim.workspace, provenance.claim.watched, provenance.session]
        text = dump([self.definition.document, written, list(map(str, places))])
        return Grant(sha256(text).hexdigest(), frozenset(self.needs))

    @property
    def fingerprint(self) -> str:
        """Changes with the text or the needs, so that the owner confirms only what they were shown."""
        return sha256(dump([self.grant.text_digest, self.needs])).hexdigest()[:24]

    @property
    def provenance(self) -> Provenance:
        """The rule's provenance, with the confirmation state and the grant that hold after this review."""
        provenance, given = self.definition.provenance, self.definition.provenance.grant
        if given and not (given.text_digest == self.grant.text_digest and given.needs >= set(self.needs)):
            given = None
        standing = ConfirmationState.UNCONFIRMED if self.needs and not given else ConfirmationState.ACCEPTED
        return replace(
            provenance,
            standing=provenance.standing if provenance.standing is ConfirmationState.SUGGESTED else standing,
            confined=not (given and self.definition.rule.agent.sandbox == "off"),
            grant=given,
        )


class RuleSetReviewer:
    """Reviews rules against one fixed set of rules and workflows."""

    def __init__(self, rules: Mapping[str, Definition], workflows: Mapping[str, WorkflowDefinition]) -> None:
        self._rules = rules
        self._workflows = workflows

    def review(self, definition: Definition) -> Review:
        claim, reached = definition.provenance.claim, self._reached(definition)
        prompts = [each for each in self._actions(definition) if isinstance(each, PromptAction)]
        starts_agent = definition.rule.goal is not None or bool(prompts)
        needs = [
            *claim.needs,
            *(claim.needs_with_agent if starts_agent else ()),
            *self._workflow_needs(definition, reached),
            *self._listening_needs(definition),
            *self._session_needs(definition, self._shared_sessions(definition)),
        ]
        return Review(definition, tuple(dict.fromkeys(needs)), reached, starts_agent)

    def _reached(self, definition: Definition) -> dict[str, WorkflowDefinition]:
        return reachable_workflows(definition.rule, self._workflows, by_agents=True)

    def _actions(self, definition: Definition) -> Iterator[Action]:
        yield from definition.rule.all_actions()
        for flow in self._reached(definition).values():
            yield from flow.workflow.actions

    def _shared_sessions(self, definition: Definition) -> set[str]:
        prompts = (each for each in self._actions(definition) if isinstance(each, PromptAction))
        sessions = (definition.rule.session, *(each.session for each in prompts))
        return {session for session in sessions if session and is_shared(session)}

    def _workflow_needs(
        self, definition: Definition, reached: dict[str, WorkflowDefinition]
    ) -> Iterator[str]:
        # An open workflow may go on to closed ones: the owner wrote that.
        named = definition.rule.workflow_names().union(
            *(
                workflow_names(flow.workflow.actions)
                for flow in reached.values()
                if flow.provenance.origin is Origin.AGENT
            )
        )
        for name, flow in reached.items():
            if flow.provenance.origin is Origin.AGENT:
                yield from (f'{need}, in the workflow "{name}"' for need in flow.provenance.claim.needs)
                if not flow.provenance.same_owner(definition.provenance):
                    yield f'the workflow "{name}" of another session'
            elif name in named and not flow.workflow.open_to_agents:
                yield f'the owner\'s workflow "{name}", which is not open_to_agents'

    def _listening_needs(self, definition: Definition) -> Iterator[str]:
        rule, provenance = definition.rule, definition.provenance
        for name in rule.source.followed_rules():
            followed = self._rules.get(name)
            if followed is None or not followed.provenance.same_owner(provenance):
                yield f'the results of "{name}", which is not a rule of this session'
        if address := rule.source.hook_path(rule.name):
            for other in self._rules_by_address[address]:
                if not other.provenance.same_owner(provenance):
                    yield f'the deliveries to /hooks{address}, which are meant for "{other.rule.name}"'
        for other in self._rules_by_address[rule.name]:
            if not other.provenance.same_owner(provenance) and other.provenance.origin is not Origin.AGENT:
                yield f'starting the owner\'s rule "{other.rule.name}", which follows this one'

    def _session_needs(self, definition: Definition, sessions: set[str]) -> Iterator[str]:
        for session in sorted(sessions):
            if session != definition.provenance.session:
                yield f'turns in the conversation of another session, "{session}"'
                continue
            # Whatever is said in a conversation steers its later turns, whichever rule takes them.
            for other in self._rules_by_session[session]:
                if other.rule.name != definition.rule.name and _has_other_powers(other, definition):
                    yield f'turns in a conversation that "{other.rule.name}" continues with other powers'

    @cached_property
    def _rules_by_address(self) -> defaultdict[str, list[Definition]]:
        by_address = defaultdict(list)
        for definition in self._rules.values():
            for address in _addresses(definition) if _is_accepted(definition) else ():
                by_address[address].append(definition)
        return by_address

    @cached_property
    def _rules_by_session(self) -> defaultdict[str, list[Definition]]:
        by_session = defaultdict(list)
        for definition in filter(_is_accepted, self._rules.values()):
            rule = definition.rule
            if rule.session or any(action.kind in ("prompt", "workflow") for action in rule.all_actions()):
                for session in self._shared_sessions(definition):
                    by_session[session].append(definition)
        return by_session


def _is_accepted(definition: Definition) -> bool:
    """A rule that still waits for confirmation must not make other rules need one."""
    return definition.provenance.standing is ConfirmationState.ACCEPTED


def _addresses(definition: Definition) -> tuple[str, ...]:
    """The `/path` of its hook, or the rules that it follows by name. A glob never reaches another owner's."""
    source = definition.rule.source
    return (path,) if (path := source.hook_path(definition.rule.name)) else source.followed_rules()


def _has_other_powers(other: Definition, definition: Definition) -> bool:
    """Whether the agent of `other` may have powers that the agent of `definition` lacks."""
    if other.provenance.origin is Origin.AGENT and other.provenance.grant is None:
        return False
    grants = other.rule.agent.model_dump(include=_POWER_OPTIONS, exclude_defaults=True)
    parts = (*other.rule.all_actions(), *other.rule.verify)
    return (
        bool(grants or other.rule.worker)
        or other.workspace != definition.workspace
        or any(change_needs(other.rule))
        or any(isinstance(part, CommandKeys) and part.network for part in parts)
    )
