"""How long each rule has been gone, in the time that a daemon has run. No wall clock can shorten that."""

import time
from collections.abc import Iterator

from reactor.store.state import Namespace, StateStore

_UPTIME = "uptime"


class Absences:
    """The names that still have state or runs, though no rule has them now."""

    def __init__(self, state_store: StateStore) -> None:
        self._since = state_store.state_map(Namespace.IDENTITIES, "absent")
        self._clock = state_store.state_map(Namespace.IDENTITIES, "clock")
        self._offset: float = self._clock.get(_UPTIME, 0.0) - time.monotonic()

    def __contains__(self, name: str) -> bool:
        return name in self._since

    def __iter__(self) -> Iterator[str]:
        return iter(self._since)

    def begin(self, name: str) -> None:
        self._since.put(name, self.save_uptime())

    def end(self, name: str) -> None:
        self._since.remove(name)

    def length(self, name: str) -> float:
        since: float = self._since[name]
        return self._offset + time.monotonic() - since

    def save_uptime(self) -> float:
        """The next daemon counts on from here."""
        uptime = self._offset + time.monotonic()
        self._clock.put(_UPTIME, uptime)
        return uptime
