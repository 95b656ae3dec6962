"""What a caller is shown.

Rules, workflows and events may hold secrets, so an agent sees only a few public keys of those that
are not its own.
"""

from collections.abc import Container, Iterable, Mapping
from datetime import datetime
from typing import TypeVar, cast

from reactor.permissions.ownership import CallerScope, HasDefinition
from reactor.permissions.tombstones import Tombstones
from reactor.rules.definition import ConfirmationState, Definition, WorkflowDefinition
from reactor_core.event import Json

View = TypeVar("View", bound=Mapping[str, Json])

_PUBLIC_RULE_KEYS = frozenset(
    {"name", "description", "state", "source", "agent", "risk", "origin", "next_at", "next_times"}
    | {"running", "waiting", "budget", "cooldown_until"}
)
_PUBLIC_RUN_KEYS = frozenset(
    {"id", "rule", "status", "reason", "failure", "attempts", "tokens", "cost", "count"}
    | {"created_at", "started_at", "finished_at", "duration"}
)
_WITHHELD = "it is not this session's, so the rest is shown to the owner only"


class Visibility:
    """What one caller may see. The owner has no scope, and sees everything."""

    def __init__(
        self, scope: CallerScope | None, rules: Mapping[str, HasDefinition], tombstones: Tombstones
    ) -> None:
        self._scope = scope
        self._rules = rules
        self._tombstones = tombstones

    def sees_rule(self, name: str) -> bool:
        """Whether it sees the whole rule, and may try it out."""
        live = self._rules.get(name)
        return self._scope is None or (live is not None and self._scope.owns(live.definition))

    def sees_events(self, definition: Definition) -> bool:
        """A rule that is not yet accepted may name a source whose events are meant for someone else."""
        accepted = definition.provenance.standing is ConfirmationState.ACCEPTED
        return self._scope is None or (accepted and self._scope.owns(definition))

    def sees_workflow(self, workflow: WorkflowDefinition) -> bool:
        """Whether it sees the workflow's actions."""
        return self._scope is None or self._scope.owns_workflow(workflow)

    def hidden_workflows(self, names: Iterable[str], known: Mapping[str, WorkflowDefinition]) -> list[str]:
        """Those of `names` whose actions a dry run must not show."""
        return [name for name in names if name in known and not self.sees_workflow(known[name])]

    def rule(self, view: View) -> View:
        """The part of a rule's view that the caller may see."""
        if self._scope is None:
            return view
        if not self.sees_rule(view["name"]):
            last_run, health = view["last_run"] and self.run(view["last_run"]), {"ok": view["health"]["ok"]}
            return _reduced(view, _PUBLIC_RULE_KEYS, withheld=_WITHHELD, health=health, last_run=last_run)
        waits = view["state"] in (ConfirmationState.UNCONFIRMED, ConfirmationState.SUGGESTED)
        if waits and "last_event" in view:  # For the same reason as in `sees_events`.
            needs = view["confirmation"] and {"needs": view["confirmation"]["needs"]}
            return _reduced(view, view, last_event=None, confirmation=needs)
        return view

    def sees_run(self, view: Mapping[str, Json]) -> bool:
        """Whether it sees the run's results, trace and changes."""
        return self.sees_rule(view["rule"]) or self._is_of_own_removed_rule(view)

    def run(self, view: View) -> View:
        """The part of a run's view that the caller may see."""
        if not self.sees_run(view):
            return _reduced(view, _PUBLIC_RUN_KEYS, withheld=_WITHHELD)
        # A command or the rendered work may be an owner's workflow.
        if self._scope and view.get("running_commands"):
            view = _reduced(view, view, running_commands=[])
        if self._scope and view.get("approval"):
            return _reduced(view, view, approval={"expires_at": view["approval"]["expires_at"]})
        return view

    def _is_of_own_removed_rule(self, run: Mapping[str, Json]) -> bool:
        tombstone = self._tombstones.get(run["rule"])
        if tombstone is None or self._scope is None or tombstone.session != self._scope.session:
            return False
        return datetime.fromisoformat(run["created_at"]).timestamp() <= round(tombstone.ended, 3)


def _reduced(view: View, kept: Container[str], **replaced: Json) -> View:
    """The reply keeps its type, because every key that can be left out is `NotRequired` in it."""
    return cast(View, {key: value for key, value in view.items() if key in kept} | replaced)
