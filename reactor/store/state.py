"""Small state that is kept in memory and mirrored to disk: baselines, cursors, pauses, defined rules."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum

from reactor.store.journal import Writer
from reactor.store.tables import STATE
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump, undump

_SMALL_SIZE = 256


class Namespace(StrEnum):
    """The kinds of state. The values are stored, in the column `shelf`."""

    RULES = "rules"
    WORKFLOWS = "workflows"
    IDENTITIES = "identities"
    PAUSES = "pauses"
    MEMORY = "memory"
    SOURCE = "source"
    HEALTH = "health"
    COOLDOWNS = "cooldowns"
    LAST_RUNS = "last-runs"
    SESSIONS = "sessions"
    INCIDENTS = "incidents"
    PROBLEMS = "problems"
    AGENT_WRITABLE_FOLDERS = "agent-ground"
    DAEMON = "daemon"


class StateMap(Mapping[str, Json]):
    """One owner's values in a namespace, least recently used first. A value is never changed in place."""

    __slots__ = ("_namespace", "_owner", "_sizes", "_values", "_writer", "size", "version")

    def __init__(self, writer: Writer, namespace: str, owner: str, version: str) -> None:
        self._writer, self._namespace, self._owner, self.version = writer, namespace, owner, version
        self._values: OrderedDict[str, Json] = OrderedDict()
        self.size = 0
        """The stored bytes of its values, without the small ones, which a limit on the keys bounds."""
        self._sizes: dict[str, int] = {}

    def __getitem__(self, key: str) -> Json:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def use(self, key: str) -> Json:
        """Returns the value or None, and marks it as recently used."""
        value = self._values.get(key)
        if value is not None:
            self._values.move_to_end(key)
        return value

    def size_with(self, key: str, size: int) -> int:
        """About what it would take with a value of that size under the key, small values included."""
        return self.size - self._sizes.get(key, 0) + size + (len(self) - len(self._sizes)) * _SMALL_SIZE // 4

    def put(self, key: str, value: Json) -> None:
        self._keep(key, value, len(encoded := dump(value)))
        self._writer.put(STATE, (self._namespace, self._owner, key), (self.version, encoded))

    def remove(self, key: str) -> None:
        if key in self._values:
            del self._values[key]
            self.size -= self._sizes.pop(key, 0)
            self._writer.put(STATE, (self._namespace, self._owner, key), None)

    def clear(self) -> None:
        for key in list(self._values):
            self.remove(key)

    def _keep(self, key: str, value: Json, size: int) -> None:
        self._values[key] = value
        self.size -= self._sizes.pop(key, 0)
        if size > _SMALL_SIZE:
            self._sizes[key] = size
            self.size += size


class StateStore:
    """All small state, as one `StateMap` for each namespace and owner. An owner is often a rule."""

    def __init__(self, writer: Writer, rows: Iterable[tuple[str, str, str, str, bytes]] = ()) -> None:
        self._writer = writer
        self._maps: defaultdict[str, dict[str, StateMap]] = defaultdict(dict)
        for namespace, owner, key, version, value in rows:
            self.state_map(Namespace(namespace), owner, version)._keep(key, undump(value), len(value))

    def state_map(self, namespace: Namespace, owner: str = "", version: str = "") -> StateMap:
        """Returns the map of an owner, and makes it if there is none.

        `version` names what the values depend on. If it differs from the stored one, the map is emptied.
        """
        state_map = self._maps[namespace].get(owner)
        if state_map is None:
            state_map = self._maps[namespace][owner] = StateMap(self._writer, namespace.value, owner, version)
        elif state_map.version != version:
            state_map.clear()
            state_map.version = version
        return state_map

    def owners(self, namespace: Namespace) -> Mapping[str, StateMap]:
        return self._maps[namespace]

    def copy(self, namespace: Namespace, owner: str, to: str, *, version: str | None = None) -> None:
        """Adds one owner's values to those of another. By default they keep their version."""
        if values := self._maps[namespace].get(owner):
            copied = self.state_map(namespace, to, values.version if version is None else version)
            for key, value in values.items():
                copied.put(key, value)

    def discard(self, namespace: Namespace, owner: str) -> None:
        state_map = self._maps[namespace].pop(owner, None)
        if state_map is not None:
            state_map.clear()
