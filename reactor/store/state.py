"""Small state that is kept in memory and mirrored to disk: baselines, cursors, pauses, defined rules."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum

from reactor.store.journal import Writer
from reactor.store.tables import STATE
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump, undump


class Namespace(StrEnum):
    """The values are stored."""

    RULES = "rules"
    WORKFLOWS = "workflows"
    PAUSES = "pauses"
    MEMORY = "memory"
    SOURCE = "source"
    HEALTH = "health"
    COOLDOWNS = "cooldowns"
    LAST_RUNS = "last-runs"
    SESSIONS = "sessions"
    INCIDENTS = "incidents"
    AGENT_GROUND = "agent-ground"
    DAEMON = "daemon"


class StateMap(Mapping[str, Json]):
    """One owner's values on a shelf, least recently used first. A value is never changed in place."""

    __slots__ = ("_owner", "_shelf", "_values", "_writer", "stamp")

    def __init__(self, writer: Writer, shelf: str, owner: str, stamp: str) -> None:
        self._writer, self._shelf, self._owner, self.stamp = writer, shelf, owner, stamp
        self._values: OrderedDict[str, Json] = OrderedDict()

    def __getitem__(self, key: str) -> Json:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def use(self, key: str) -> Json:
        """The value or None, marked as recently used."""
        value = self._values.get(key)
        if value is not None:
            self._values.move_to_end(key)
        return value

    def put(self, key: str, value: Json) -> None:
        self._values[key] = value
        self._writer.put(STATE, (self._shelf, self._owner, key), (self.stamp, dump(value)))

    def remove(self, key: str) -> None:
        if key in self._values:
            del self._values[key]
            self._writer.put(STATE, (self._shelf, self._owner, key), None)

    def clear(self) -> None:
        for key in list(self._values):
            self.remove(key)


class StateStore:
    def __init__(self, writer: Writer, rows: Iterable[tuple[str, str, str, str, bytes]] = ()) -> None:
        self._writer = writer
        self._drawers: defaultdict[str, dict[str, StateMap]] = defaultdict(dict)
        for shelf, owner, key, stamp, value in rows:
            self.state_map(Namespace(shelf), owner, stamp)._values[key] = undump(value)

    def state_map(self, shelf: Namespace, owner: str = "", stamp: str = "") -> StateMap:
        """The stamp names what the values depend on: under another stamp the state_map starts empty."""
        state_map = self._drawers[shelf].get(owner)
        if state_map is None:
            state_map = self._drawers[shelf][owner] = StateMap(self._writer, shelf.value, owner, stamp)
        elif state_map.stamp != stamp:
            state_map.clear()
            state_map.stamp = stamp
        return state_map

    def owners(self, shelf: Namespace) -> Mapping[str, StateMap]:
        return self._drawers[shelf]

    def discard(self, shelf: Namespace, owner: str) -> None:
        state_map = self._drawers[shelf].pop(owner, None)
        if state_map is not None:
            state_map.clear()
