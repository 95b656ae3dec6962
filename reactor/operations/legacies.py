"""What outlives a rule of an agent, so that defining it again undoes nothing."""

import time
from dataclasses import asdict, dataclass

from executor.guards.config import Risk
from reactor.engine.live import LiveRule
from reactor.engine.runtime import Runtime
from reactor.operations.seats import held_by_owner
from reactor.rules.definition import Definition, Origin
from reactor.store.shelves import Shelf

_MOST_KEPT = 5000


@dataclass(frozen=True, slots=True)
class Legacy:
    session: str | None
    high_risk: bool
    pause: str | None
    ended: float
    """Later runs under the name were another's."""


class Legacies:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._drawer = runtime.shelves.drawer(Shelf.DAEMON, "legacies")

    def get(self, name: str) -> Legacy | None:
        return Legacy(**stored) if (stored := self._drawer.get(name)) else None

    def leave(self, live: LiveRule) -> None:
        definition, name = live.definition, live.name
        pause = self._runtime.roster.pauses[name] if held_by_owner(self._runtime, name) else None
        legacy = Legacy(definition.provenance.session, definition.rule.risk is Risk.HIGH, pause, time.time())
        self._drawer.put(name, asdict(legacy))
        if len(self._drawer) > _MOST_KEPT:
            self._drawer.remove(next(iter(self._drawer)))

    def hand_down(self, definition: Definition) -> None:
        name = definition.rule.name
        if (legacy := self.get(name)) and legacy.pause and definition.provenance.origin is Origin.AGENT:
            self._runtime.roster.pauses.put(name, legacy.pause)
        self._drawer.remove(name)
