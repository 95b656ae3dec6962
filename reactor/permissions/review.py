"""Judges an agent's rule beside the other rules and workflows, which may change after it is defined."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from executor.actions.base import Action
from executor.actions.prompt import Prompt
from executor.spec.work import workflow_names
from reactor.rules.definition import (
    ConfirmationState,
    Definition,
    Grant,
    Origin,
    Provenance,
    WorkflowDefinition,
)
from reactor_core.parsing.json_text import dump
from sources.run import RunFinished
from sources.webhook import Webhook

_REACHING_OPTIONS = {"backend", "command", "sandbox", "network", "env", "read", "write"}


@dataclass(frozen=True, slots=True)
class Review:
    definition: Definition
    needs: tuple[str, ...]
    workflows: dict[str, WorkflowDefinition]
    """All that it leads to."""
    starts_agent: bool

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
        return sha256(dump([self.grant.text_digest, self.needs])).hexdigest()[:24]

    @property
    def provenance(self) -> Provenance:
        """With the standing that follows."""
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
    def __init__(self, rules: Mapping[str, Definition], workflows: Mapping[str, WorkflowDefinition]) -> None:
        self._rules = rules
        self._workflows = workflows

    def review(self, definition: Definition) -> Review:
        claim, reached = definition.provenance.claim, self._reached(definition)
        prompts = [each for each in self._actions(definition) if isinstance(each, Prompt)]
        starts_agent = definition.rule.goal is not None or bool(prompts)
        needs = [
            *claim.needs,
            *(claim.needs_with_agent if starts_agent else ()),
            *self._workflow_needs(definition, reached),
            *self._listening_needs(definition),
            *self._session_needs(definition, {each.session for each in prompts if each.session}),
        ]
        return Review(definition, tuple(dict.fromkeys(needs)), reached, starts_agent)

    def _reached(self, definition: Definition) -> dict[str, WorkflowDefinition]:
        names = sorted(definition.rule.workflow_names())
        for name in names:
            if flow := self._workflows.get(name):
                names += sorted(workflow_names(flow.workflow.actions).difference(names))
        return {name: self._workflows[name] for name in names if name in self._workflows}

    def _actions(self, definition: Definition) -> Iterator[Action]:
        yield from definition.rule.all_actions()
        for flow in self._reached(definition).values():
            yield from flow.workflow.actions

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
                if not flow.provenance.is_kin(definition.provenance):
                    yield f'the workflow "{name}" of another session'
            elif name in named and not flow.workflow.open_to_agents:
                yield f'the owner\'s workflow "{name}", which is not open_to_agents'

    def _listening_needs(self, definition: Definition) -> Iterator[str]:
        rule, provenance = definition.rule, definition.provenance
        if isinstance(rule.source, RunFinished):
            followed = self._rules.get(rule.source.rule)
            if followed is None or not followed.provenance.is_kin(provenance):
                yield f'the results of "{rule.source.rule}", which is not a rule of this session'
        if (address := listens_to(definition)) and isinstance(rule.source, Webhook):
            for other in self._listeners[address]:
                if not other.provenance.is_kin(provenance):
                    yield f'the deliveries to /hooks{address}, which are meant for "{other.rule.name}"'
        for other in self._listeners[rule.name]:
            if not other.provenance.is_kin(provenance) and other.provenance.origin is not Origin.AGENT:
                yield f'starting the owner\'s rule "{other.rule.name}", which follows this one'

    def _session_needs(self, definition: Definition, sessions: set[str]) -> Iterator[str]:
        for session in sorted(sessions):
            if session != definition.provenance.session:
                yield f'turns in the conversation of another session, "{session}"'
                continue
            # Whatever is said in a conversation steers its later turns, whichever rule takes them.
            for other in self._speakers[session]:
                if other.rule.name != definition.rule.name and _reaches_further(other, definition):
                    yield f'turns in a conversation that "{other.rule.name}" continues with other powers'

    @cached_property
    def _listeners(self) -> defaultdict[str, list[Definition]]:
        listeners = defaultdict(list)
        for definition in self._rules.values():
            if definition.rule.source.kind in ("webhook", "run") and _counts(definition):
                listeners[listens_to(definition) or ""].append(definition)
        return listeners

    @cached_property
    def _speakers(self) -> defaultdict[str, list[Definition]]:
        speakers = defaultdict(list)
        for definition in filter(_counts, self._rules.values()):
            if any(action.kind in ("prompt", "workflow") for action in definition.rule.all_actions()):
                for action in self._actions(definition):
                    if isinstance(action, Prompt) and action.session:
                        speakers[action.session].append(definition)
        return speakers


def _counts(definition: Definition) -> bool:
    """An agent's rule that merely asks for something must not unsettle the rules that have it."""
    return definition.provenance.standing is ConfirmationState.ACCEPTED


def listens_to(definition: Definition) -> str | None:
    """The `/path` of its hook, or the name of the rule that it follows."""
    source = definition.rule.source
    if isinstance(source, Webhook):
        return f"/{source.path or definition.rule.name}"
    return source.rule if isinstance(source, RunFinished) else None


def _reaches_further(other: Definition, definition: Definition) -> bool:
    if other.provenance.origin is Origin.AGENT and other.provenance.grant is None:
        return False
    grants = other.rule.agent.model_dump(include=_REACHING_OPTIONS, exclude_defaults=True)
    return bool(grants or other.rule.worker) or other.workspace != definition.workspace
