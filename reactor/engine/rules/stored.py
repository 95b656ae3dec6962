"""The rules and workflows that were defined through the API, and so live in the database."""

from dataclasses import replace
from functools import cache

from pydantic import TypeAdapter

from reactor.permissions.review import RuleSetReviewer
from reactor.rules.definition import ConfirmationState, Definition, Origin, Provenance, WorkflowDefinition
from reactor.rules.dump import dump_document
from reactor.rules.from_files import ServedFiles
from reactor.rules.loading.loader import load_text
from reactor.rules.loading.result import Loaded, Mistake
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.event import Json
from reactor_core.limits import Limits


class StoredRules:
    """The defined rules and workflows in memory. Each change is also written to the store."""

    def __init__(self, state_store: StateStore, limits: Limits) -> None:
        self.rules: dict[str, Definition] = {}
        self.workflows: dict[str, WorkflowDefinition] = {}
        self.broken: dict[str, list[Mistake]] = {}
        """Stored rules that no longer load, such as one whose plugin is gone. They stay stored."""
        self._stored_rules = state_store.state_map(Namespace.RULES)
        self._stored_workflows = state_store.state_map(Namespace.WORKFLOWS)
        for name, stored in self._stored_rules.items():
            loaded, provenance = _unpack(name, stored, limits)
            for each in loaded.rules:
                self.rules[name] = Definition(each.rule, each.document, provenance)
            if loaded.problems:
                self.broken[name] = loaded.problems
        for name, stored in self._stored_workflows.items():
            loaded, provenance = _unpack(name, stored, limits)
            for flow in loaded.workflows.values():
                self.workflows[name] = WorkflowDefinition(flow.workflow, flow.document, provenance)

    def put(self, definition: Definition) -> None:
        name = definition.rule.name
        self.rules[name] = definition
        self.broken.pop(name, None)
        self._stored_rules.put(name, _pack(definition.document, definition.provenance))

    def remove(self, name: str) -> None:
        self.rules.pop(name, None)
        self.broken.pop(name, None)
        self._stored_rules.remove(name)

    def put_workflow(self, name: str, definition: WorkflowDefinition) -> None:
        self.workflows[name] = definition
        self._stored_workflows.put(
            name, _pack({"workflows": {name: definition.document}}, definition.provenance)
        )

    def remove_workflow(self, name: str) -> None:
        self.workflows.pop(name, None)
        self._stored_workflows.remove(name)

    def reviewer(self, served: ServedFiles) -> RuleSetReviewer:
        return RuleSetReviewer(self.rules | served.rules, self.workflows | served.workflows)

    def review(self, served: ServedFiles) -> list[str]:
        """Reviews each agent's rule beside all other rules, and returns the names of those that changed."""
        for name in self.rules.keys() & served.rules.keys():
            # Merely hidden, it would come back to the history and private folders of the file's rule.
            if self.rules[name].provenance.origin is Origin.AGENT:
                self.remove(name)
        by_agents = [each for each in self.rules.values() if each.provenance.origin is Origin.AGENT]
        if not by_agents:
            return []
        reviewer, changed = self.reviewer(served), []
        for definition in by_agents:
            provenance = reviewer.review(definition).provenance
            accepted = provenance.standing is ConfirmationState.ACCEPTED
            source = definition.rule.source
            listens = accepted and (source.hook_path(definition.rule.name) or source.followed_globs())
            since = (provenance.hears_since or clock.now()) if listens else 0
            provenance = replace(provenance, hears_since=since)
            if provenance != definition.provenance:
                self.put(replace(definition, provenance=provenance))
                changed.append(definition.rule.name)
        return changed


@cache
def _provenance_adapter() -> TypeAdapter[Provenance]:
    return TypeAdapter(Provenance)


def _pack(document: Json, provenance: Provenance) -> dict[str, Json]:
    # YAML, since JSON would lose how a number was spelt.
    return {"text": dump_document(document), **_provenance_adapter().dump_python(provenance, mode="json")}


def _unpack(name: str, stored: dict[str, Json], limits: Limits) -> tuple[Loaded, Provenance]:
    return load_text(stored["text"], f"{name} (defined)", limits), _provenance_adapter().validate_python(
        stored
    )
