"""Chooses the most telling parts of a large JSON value, without knowing who sent it.

Each value gets a rank, and the best are taken until the room is full. A value ranks well if it lies
near the top, has few siblings, and looks like something that a person wrote or would ask for.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import count, islice

from reactor_core.event import Json
from reactor_core.parsing.json_text import clip, dump

_TEXT_STEP = 240
"""Long text is taken this many characters at a time, so that it cannot crowd out all else."""
_MAX_CHILDREN = 500
_MAX_DEPTH = 40
_MAX_MISSES = 200
_TELLING_WORDS = frozenset(
    {"name", "login", "title", "subject", "summary", "body", "text", "message", "content", "description"}
    | {"action", "event", "status", "state", "conclusion", "error", "reason", "severity", "level"}
    | {"path", "file", "files", "ref", "branch", "sha", "tag", "version", "number", "amount", "value"}
)
_MIN_ITEM_ROOM = 700
"""An item of a list that is no larger is never cut."""
_ITEM_KEYS = frozenset({"title", "name", "link", "url", "html_url"})
"""They say what an item is and where to find it, so even a long text must not crowd them out."""
_FIRST_RANK = -10
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_LINK = re.compile(r"https?://[^/\s]+(?=\S*$)")
_OPAQUE = re.compile(r"(?=.*[a-z])(?=.*[A-Z].*[A-Z].*[A-Z])(?=.*\d)[\w+/=-]{16,}")


@dataclass(slots=True, eq=False)
class _Node:
    """A value, and how much of it is taken."""

    value: Json
    parent: "_Node | None" = None
    key: str | int = ""
    depth: int = 0
    taken: bool = False
    length: int = 0
    """Of text: how many characters are taken."""
    children: list["_Node"] = field(default_factory=list)


def event_excerpt(value: Json, room: int, wanted: Collection[str] = ()) -> Json:
    """The very same value if it fits in `room` bytes, or else a part in which `…` marks each gap.

    Members whose names are among the `wanted` words rank higher. The cost follows `room`, not the value.
    """
    return value if _fits(value, room) else _Selection(value, room, wanted).excerpt()


def items_excerpt(items: list[Json], room: int, wanted: Collection[str] = ()) -> list[Json]:
    """Like `event_excerpt`, for items that each matter: it leaves the last ones out, and does not cut all.

    Only an item that is larger than its share of the room is shortened.
    """
    if _fits(items, room):
        return items
    room -= size_in_prompt([f"… {len(items)} more"])
    shown: list[Json] = []
    for item in items:
        share = max(room // (len(items) - len(shown)) - 1, _MIN_ITEM_ROOM)
        part = item if _fits(item, share) else _Selection(item, share, wanted, _ITEM_KEYS).excerpt()
        if (room := room - size_in_prompt(part) - 1) < 0:
            return [*shown, f"… {len(items) - len(shown)} more"]
        shown.append(part)
    return shown


def size_in_prompt(value: Json) -> int:
    data = dump(value)
    return len(data) + 5 * data.count(b"<")  # A prompt has it as an escape.


def words_of(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)}


class _Selection:
    """Takes the values of one document, best first."""

    def __init__(self, value: Json, room: int, wanted: Collection[str], first: Collection[str] = ()) -> None:
        """The value's own members that are named in `first` come before all others."""
        self._first = first
        self._root = _Node(value)
        self._room = room
        self._wanted = wanted
        self._order = count()
        self._queue: list[tuple[float, int, _Node, bool]] = [(0, next(self._order), self._root, False)]
        self._seen: set[str] = set()
        self._servers: Counter[tuple[_Node | None, str]] = Counter()
        """How many members of each container are links to each server."""

    def excerpt(self) -> Json:
        misses = 0
        while self._queue and misses < _MAX_MISSES:
            rank, _, node, judged = heapq.heappop(self._queue)
            if isinstance(node.value, dict | list) and node.value:
                self._open(node, rank)
            elif not judged:
                self._push(node, rank + self._dullness(node), judged=True)
            elif not self._take(node):
                misses += 1
            elif isinstance(node.value, str) and node.length < len(node.value):
                self._push(node, rank + 0.7, judged=True)
        return _rendered(self._root)

    def _push(self, node: _Node, rank: float, *, judged: bool = False) -> None:
        heapq.heappush(self._queue, (rank, next(self._order), node, judged))

    def _open(self, node: _Node, rank: float) -> None:
        if node.depth == _MAX_DEPTH:
            return
        value = node.value
        members = value.items() if isinstance(value, dict) else enumerate(value)
        for key, member in islice(members, _MAX_CHILDREN):
            node.children.append(child := _Node(member, node, key, node.depth + 1))
            if isinstance(member, str) and (link := _LINK.match(member[:_TEXT_STEP])):
                self._servers[node, link[0]] += 1
            if isinstance(key, int):
                self._push(child, rank + math.log2(key + 1) / 2)
            elif node is self._root and key in self._first:
                self._push(child, _FIRST_RANK)
            else:
                self._push(child, rank + math.log2(len(value)) / 2 - self._interest(key))

    def _interest(self, key: str) -> float:
        words = words_of(key[:100])
        telling = 0.0 if _TELLING_WORDS.isdisjoint(words) else 2.0
        asked_for = bool(words) and all(word in self._wanted or f"{word}s" in self._wanted for word in words)
        return telling + asked_for - 1.5 * (key.lower() in ("id", "uuid") or key.endswith(("_id", "Id")))

    def _dullness(self, node: _Node) -> float:
        value = node.value
        if value is None or value in ("", [], {}):
            return 4
        if not isinstance(value, str):
            return (1.5 if value is True else 0.5) if value else 2.5
        text = value[:_TEXT_STEP]
        repeated = len(text) > 15 and text in self._seen
        self._seen.add(text)
        if link := _LINK.match(text):  # An API's links to itself are many, and a link for people is rare.
            return 2 * repeated + 3 * ("{" in text) + math.log2(1 + self._servers[node.parent, link[0]])
        return 2 * repeated + 4 * bool(_OPAQUE.fullmatch(text))

    def _take(self, node: _Node) -> bool:
        """Takes the value, or more of a text, if it fits together with the members that lead to it."""
        new = [each for each in _with_parents(node) if not each.taken]
        is_text = isinstance(node.value, str)
        more = node.value[node.length : node.length + _TEXT_STEP] if is_text else node.value
        size = size_in_prompt(more)
        size += sum(size_in_prompt(each.key) + 2 for each in new if isinstance(each.key, str))
        size += sum(len(f'{{"…":"{len(each.value)} more"}},'.encode()) for each in new if each.children)
        size += 4 if is_text and len(node.value) > _TEXT_STEP else 1
        if size > self._room:
            return False
        self._room -= size
        node.length += _TEXT_STEP
        for each in new:
            each.taken = True
        return True


def _with_parents(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent


def _rendered(node: _Node) -> Json:
    value, taken = node.value, [child for child in node.children if child.taken]
    if isinstance(value, str):
        return clip(value, node.length)
    if not node.children:
        return value
    more = f"{len(value) - len(taken)} more" if len(taken) < len(value) else ""
    if isinstance(value, dict):
        return {child.key: _rendered(child) for child in taken} | ({"…": more} if more else {})
    return [*map(_rendered, taken), *([f"… {more}"] if more else [])]


def _fits(value: Json, room: int) -> bool:
    return size_in_prompt(clip(value, 2 * room)) <= room and size_in_prompt(value) <= room
