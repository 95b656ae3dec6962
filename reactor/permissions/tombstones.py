"""What is remembered of an agent's removed rule.

Without it, an agent could end an owner's pause, or lower a rule's risk, by removing the rule and
defining it again.
"""

from dataclasses import asdict, dataclass

from executor.guards.config import Risk
from reactor.permissions.ownership import owners_pause
from reactor.rules.definition import Definition, Origin
from reactor.store.state import Namespace, StateStore
from reactor_core import clock

_MAX_TOMBSTONES = 5000


@dataclass(frozen=True, slots=True, kw_only=True)
class Tombstone:
    """The record of one removed rule. The names of the fields are stored."""

    session: str | None
    high_risk: bool
    pause: str | None
    """The reason of a pause that only the owner may end."""
    ended: float
    """When it was removed. Later runs under its name belong to another rule."""


class Tombstones:
    """The tombstones by rule name. The oldest is dropped when there are too many."""

    def __init__(self, state_store: StateStore) -> None:
        self._stored = state_store.state_map(Namespace.DAEMON, "legacies")
        self._pauses = state_store.state_map(Namespace.PAUSES)

    def get(self, name: str) -> Tombstone | None:
        return Tombstone(**stored) if (stored := self._stored.get(name)) else None

    def record(self, definition: Definition) -> None:
        """Call it before the rule's pause is forgotten."""
        rule = definition.rule
        tombstone = Tombstone(
            session=definition.provenance.session,
            high_risk=rule.risk is Risk.HIGH,
            pause=owners_pause(self._pauses, rule.name),
            ended=clock.now(),
        )
        self._stored.put(rule.name, asdict(tombstone))
        if len(self._stored) > _MAX_TOMBSTONES:
            self._stored.remove(next(iter(self._stored)))

    def restore(self, definition: Definition) -> None:
        """Drops the tombstone of a name that is in use again. An agent's new rule gets the old pause."""
        name = definition.rule.name
        if (tombstone := self.get(name)) and tombstone.pause and definition.provenance.origin is Origin.AGENT:
            self._pauses.put(name, tombstone.pause)
        self._stored.remove(name)
