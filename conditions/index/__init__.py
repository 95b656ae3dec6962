"""Finds the rules that an event can match, without asking each one.

A rule is filed under something that it cannot match without: a value, a range, a piece of text.
When many rules are filed under the same thing, they are filed again there under a second one.
"""

from collections.abc import Hashable, Sequence
from itertools import count
from typing import Generic, TypeVar

from conditions.comparable import OrderedField, ordered_fields
from conditions.index.needs import Need, Probe, needs_of
from conditions.index.tables import KeyTable, LookupTable
from conditions.matcher import Matcher
from conditions.paths import plain_path
from conditions.selector import Selector
from reactor_core.event import Event, Json

T = TypeVar("T", bound=Hashable)

_MAX_RULES_PER_NODE = 2
_MAX_TABLES_PER_NODE = 8
_MAX_NODES_PER_RULE = 64
"""Filing again can put one rule into many nodes. At this limit it stays where it is."""


class _IndexNode(Generic[T]):
    """Rules that have passed every probe on the way here, and tables that lead further."""

    __slots__ = ("parent", "rules", "tables", "via")

    def __init__(self, parent: "_IndexNode[T] | None" = None, via: Probe | None = None) -> None:
        self.parent = parent
        self.via = via
        self.rules: dict[int, T] = {}
        self.tables: dict[object, LookupTable[_IndexNode[T]]] = {}

    def child(self, probe: Probe) -> "_IndexNode[T]":
        """Past a few tables, new ones go behind the keys of their path, which most events lack."""
        node, steps = self, probe.selector.path.steps
        for depth, name in enumerate(steps):
            if type(name) is not str or probe.table in node.tables or len(node.tables) < _MAX_TABLES_PER_NODE:
                break
            node = node._direct_child(
                Probe(KeyTable, Selector(probe.selector.in_meta, plain_path(steps[:depth])), name)
            )
        return node._direct_child(probe)

    def _direct_child(self, probe: Probe) -> "_IndexNode[T]":
        if (table := self.tables.get(probe.table)) is None:
            table = self.tables[probe.table] = probe.kind(probe.selector)
        if (node := table.places.get(probe.key)) is None:
            table.add(probe.key, node := _IndexNode(self, probe))
        return node

    def count_rules(self, need: Need) -> int:
        tables = ((self.tables.get(probe.table), probe.key) for probe in need)
        nodes = (table.places.get(key) for table, key in tables if table)
        return sum(len(node.rules) for node in nodes if node)

    def discard(self, order: int) -> None:
        self.rules.pop(order, None)
        node = self
        while not node.rules and not node.tables and (parent := node.parent) and node.via:
            table = parent.tables[node.via.table]
            table.remove(node.via.key)
            if not table.places:
                del parent.tables[node.via.table]
            node.parent, node = None, parent

    def collect(self, payload: Json, meta: Json, found: list[dict[int, T]]) -> None:
        if self.rules:
            found.append(self.rules)
        for table in self.tables.values():
            for node in table.look_up(payload, meta):
                node.collect(payload, meta, found)


class RuleIndex(Generic[T]):
    """A tree of lookup tables. It may give a rule that does not match, but never misses one that does."""

    def __init__(self) -> None:
        self._root: _IndexNode[T] = _IndexNode()
        self._entries: dict[T, tuple[int, list[_IndexNode[T]], Matcher]] = {}
        self._orders = count()
        self.version = 0
        """Grows with each rule that is added or removed."""
        self.ordered_fields: dict[OrderedField, set[T]] = {}
        """The rules that compare each field. They are not candidates for a value that cannot be compared."""

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, item: object) -> bool:
        return item in self._entries

    def add(self, item: T, matcher: Matcher) -> None:
        self.remove(item)
        self.version += 1
        order = next(self._orders)
        nodes = self._nodes_for(self._root, [] if matcher.stateful else needs_of(matcher.conditions), 1)
        for node in nodes:
            node.rules[order] = item
        self._entries[item] = order, nodes, matcher
        for field in ordered_fields(matcher.conditions):
            self.ordered_fields.setdefault(field, set()).add(item)

    def remove(self, item: T) -> None:
        if entry := self._entries.pop(item, None):
            self.version += 1
            for node in entry[1]:
                node.discard(entry[0])
            for field in ordered_fields(entry[2].conditions):
                self.ordered_fields[field].remove(item)
                if not self.ordered_fields[field]:
                    del self.ordered_fields[field]

    def candidates(self, event: Event) -> Sequence[T]:
        """Every rule that can match, and every rule that remembers, in the order of adding."""
        if len(self._entries) == 1:  # Asking it costs less than looking it up.
            return list(self._entries)
        found: list[dict[int, T]] = []
        self._root.collect(event.payload, event.meta, found)
        if len(found) < 2:
            return list(found[0].values()) if found else ()
        merged: dict[int, T] = {}
        for rules in found:
            merged.update(rules)
        return [merged[order] for order in sorted(merged)]

    def _nodes_for(self, node: _IndexNode[T], needs: list[Need], places: int) -> list[_IndexNode[T]]:
        if node is not self._root:
            if len(node.rules) < _MAX_RULES_PER_NODE:
                return [node]
            needs = [need for need in needs if places * len(need) <= _MAX_NODES_PER_RULE]
        if not needs:
            return [node]
        best = needs[0]
        if len(needs) > 1:
            best = min(needs, key=lambda need: (max(probe.cost for probe in need), node.count_rules(need)))
        rest = [need for need in needs if need is not best]
        return [end for probe in best for end in self._nodes_for(node.child(probe), rest, places * len(best))]
