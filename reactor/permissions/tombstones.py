"""What outlives a rule of an agent, so that defining it again undoes nothing."""

import time
from dataclasses import asdict, dataclass

from executor.guards.config import Risk
from reactor.engine.live_rule import LiveRule
from reactor.permissions.ownership import held_by_owner
from reactor.rules.definition import Definition, Origin
from reactor.runtime import Runtime
from reactor.store.state import Namespace

_MOST_KEPT = 5000


@dataclass(frozen=True, slots=True)
class Tombstone:
    session: str | None
    high_risk: bool
    pause: str | None
    ended: float
    """Later runs under the name were another's."""


class Tombstones:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._state_map = runtime.state_store.state_map(Namespace.DAEMON, "legacies")

    def get(self, name: str) -> Tombstone | None:
        return Tombstone(**stored) if (stored := self._state_map.get(name)) else None

    def leave(self, live: LiveRule) -> None:
        definition, name = live.definition, live.name
        pause = self._runtime.registry.pauses[name] if held_by_owner(self._runtime, name) else None
        legacy = Tombstone(
            definition.provenance.session, definition.rule.risk is Risk.HIGH, pause, time.time()
        )
        self._state_map.put(name, asdict(legacy))
        if len(self._state_map) > _MOST_KEPT:
            self._state_map.remove(next(iter(self._state_map)))

    def hand_down(self, definition: Definition) -> None:
        name = definition.rule.name
        if (legacy := self.get(name)) and legacy.pause and definition.provenance.origin is Origin.AGENT:
            self._runtime.registry.pauses.put(name, legacy.pause)
        self._state_map.remove(name)
