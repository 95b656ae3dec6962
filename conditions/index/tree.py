"""A tree of lookup tables, which finds the items whose needs an event meets.

An item is filed under something that the event must have: a value, a range, a piece of text, or the lack of
one. When many items are filed under the same thing, they are filed again there under a second one.
"""

from collections.abc import Hashable
from functools import partial
from typing import Generic, TypeVar

from conditions.index.needs import Need, Probe
from conditions.index.tables import KeyTable, LookupTable
from conditions.paths import plain_path
from conditions.selector import Selector
from reactor_core.event import Json

T = TypeVar("T")

_MAX_ITEMS_PER_NODE = 2
_MAX_TABLES_PER_NODE = 8
_MAX_NODES_PER_ITEM = 64
"""Filing again can put one item into many nodes. At this limit it stays where it is."""


class _Node(Generic[T]):
    """Items that have passed every probe on the way here, and tables that lead further."""

    __slots__ = ("items", "parent", "tables", "via")

    def __init__(self, parent: "_Node[T] | None" = None, via: Probe | None = None) -> None:
        self.parent = parent
        self.via = via
        self.items: dict[T, None] = {}
        self.tables: dict[object, LookupTable[_Node[T]]] = {}

    def child(self, probe: Probe) -> "_Node[T]":
        """Past a few tables, new ones go behind the keys of their path, which most events lack."""
        node, steps = self, () if probe.kind.passes_missing else probe.selector.path.steps
        for depth, name in enumerate(steps):
            if type(name) is not str or probe.table in node.tables or len(node.tables) < _MAX_TABLES_PER_NODE:
                break
            node = node._direct_child(
                Probe(KeyTable, Selector(probe.selector.in_meta, plain_path(steps[:depth])), name)
            )
        return node._direct_child(probe)

    def _direct_child(self, probe: Probe) -> "_Node[T]":
        if (table := self.tables.get(probe.table)) is None:
            table = self.tables[probe.table] = probe.kind(probe.selector)
        if (node := table.places.get(probe.key)) is None:
            table.add(probe.key, node := _Node(self, probe))
        return node

    def count_items(self, need: Need) -> int:
        tables = ((self.tables.get(probe.table), probe.key) for probe in need)
        nodes = (table.places.get(key) for table, key in tables if table)
        return sum(len(node.items) for node in nodes if node)

    def discard(self, item: T) -> None:
        self.items.pop(item, None)
        node = self
        while not node.items and not node.tables and (parent := node.parent) and node.via:
            table = parent.tables[node.via.table]
            table.remove(node.via.key)
            if not table.places:
                del parent.tables[node.via.table]
            node.parent, node = None, parent

    def collect(self, payload: Json, meta: Json, found: set[T]) -> None:
        if self.items:
            found.update(self.items)
        for table in self.tables.values():
            for node in table.look_up(payload, meta):
                node.collect(payload, meta, found)


class NeedTree(Generic[T]):
    """It may give an item whose needs are not met, but never misses one whose needs are."""

    __slots__ = ("_choices", "_nodes", "_root", "_sharers")

    def __init__(self) -> None:
        self._root: _Node[T] = _Node()
        self._nodes: dict[T, list[_Node[T]]] = {}
        self._choices: dict[T, list[Hashable]] = {}
        """The keys of the exclusions of each item that has several needs."""
        self._sharers: dict[Hashable, int] = {}
        """How many of those items have each key."""

    def add(self, item: T, needs: list[Need]) -> None:
        if len(needs) > 1 and (keys := [p.key for need in needs for p in need if p.kind.passes_missing]):
            self._choices[item] = keys
            for key in keys:
                self._sharers[key] = self._sharers.get(key, 0) + 1
        nodes = self._nodes[item] = self._nodes_for(self._root, needs, 1) if all(needs) else []
        for node in nodes:
            node.items[item] = None

    def remove(self, item: T) -> None:
        for node in self._nodes.pop(item, ()):
            node.discard(item)
        for key in self._choices.pop(item, ()):
            if (sharers := self._sharers.pop(key)) > 1:
                self._sharers[key] = sharers - 1

    def find(self, payload: Json, meta: Json) -> set[T]:
        found: set[T] = set()
        self._root.collect(payload, meta, found)
        return found

    def _nodes_for(self, node: _Node[T], needs: list[Need], places: int) -> list[_Node[T]]:
        if node is not self._root:
            if len(node.items) < _MAX_ITEMS_PER_NODE:
                return [node]
            needs = [need for need in needs if places * len(need) <= _MAX_NODES_PER_ITEM]
        if not needs:
            return [node]
        best = min(needs, key=partial(self._cost, node)) if len(needs) > 1 else needs[0]
        rest = [need for need in needs if need is not best]
        return [end for probe in best for end in self._nodes_for(node.child(probe), rest, places * len(best))]

    def _cost(self, node: _Node[T], need: Need) -> tuple[object, ...]:
        """A value that few items need rules out most. Of exclusions, one that many items share does."""
        if sharers := [self._sharers.get(probe.key, 0) for probe in need if probe.kind.passes_missing]:
            return True, -min(sharers)
        return False, max(probe.cost for probe in need), node.count_items(need)
