"""Finds the rules that an event can match, without asking each one.

A rule is filed under something that it cannot match without: a value, a range, a piece of text.
Rules that crowd under the same thing are filed again there, under another.
"""

from collections.abc import Hashable, Sequence
from itertools import count
from typing import Generic, TypeVar

from conditions.index.needs import Need, Probe, needs_of
from conditions.index.tables import Keys, Table
from conditions.matcher import Matcher
from conditions.paths import plain_path
from conditions.selector import Selector
from reactor_core.event import Event, Json

T = TypeVar("T", bound=Hashable)

_FEW_RULES = 2
_FEW_TABLES = 8
_MOST_PLACES = 64
"""Filing again multiplies a rule's places; past this it stays where it is."""


class _Shelf(Generic[T]):
    """Rules that have passed every probe on the way here, and tables that lead further."""

    __slots__ = ("above", "rules", "tables", "via")

    def __init__(self, above: "_Shelf[T] | None" = None, via: Probe | None = None) -> None:
        self.above = above
        self.via = via
        self.rules: dict[int, T] = {}
        self.tables: dict[object, Table[_Shelf[T]]] = {}

    def below(self, probe: Probe) -> "_Shelf[T]":
        """Past a few tables, new ones go behind the keys of their path, which most events lack."""
        shelf, steps = self, probe.selector.path.steps
        for depth, name in enumerate(steps):
            if type(name) is not str or probe.table in shelf.tables or len(shelf.tables) < _FEW_TABLES:
                break
            shelf = shelf._open(
                Probe(Keys, Selector(probe.selector.in_meta, plain_path(steps[:depth])), name)
            )
        return shelf._open(probe)

    def _open(self, probe: Probe) -> "_Shelf[T]":
        if (table := self.tables.get(probe.table)) is None:
            table = self.tables[probe.table] = probe.kind(probe.selector)
        if (shelf := table.places.get(probe.key)) is None:
            table.add(probe.key, shelf := _Shelf(self, probe))
        return shelf

    def crowd(self, need: Need) -> int:
        tables = ((self.tables.get(probe.table), probe.key) for probe in need)
        state_store = (table.places.get(key) for table, key in tables if table)
        return sum(len(shelf.rules) for shelf in state_store if shelf)

    def discard(self, order: int) -> None:
        self.rules.pop(order, None)
        shelf = self
        while not shelf.rules and not shelf.tables and (above := shelf.above) and shelf.via:
            table = above.tables[shelf.via.table]
            table.remove(shelf.via.key)
            if not table.places:
                del above.tables[shelf.via.table]
            shelf.above, shelf = None, above

    def gather(self, payload: Json, meta: Json, found: list[dict[int, T]]) -> None:
        if self.rules:
            found.append(self.rules)
        for table in self.tables.values():
            for shelf in table.look_up(payload, meta):
                shelf.gather(payload, meta, found)


class RuleIndex(Generic[T]):
    def __init__(self) -> None:
        self._top: _Shelf[T] = _Shelf()
        self._filed: dict[T, tuple[int, list[_Shelf[T]]]] = {}
        self._orders = count()

    def __len__(self) -> int:
        return len(self._filed)

    def __contains__(self, item: object) -> bool:
        return item in self._filed

    def add(self, item: T, matcher: Matcher) -> None:
        self.remove(item)
        order = next(self._orders)
        state_store = self._shelves_for(
            self._top, [] if matcher.stateful else needs_of(matcher.conditions), 1
        )
        for shelf in state_store:
            shelf.rules[order] = item
        self._filed[item] = order, state_store

    def remove(self, item: T) -> None:
        if filed := self._filed.pop(item, None):
            for shelf in filed[1]:
                shelf.discard(filed[0])

    def candidates(self, event: Event) -> Sequence[T]:
        """Every rule that can match, and every rule that remembers, in the order of adding."""
        if len(self._filed) == 1:  # Asking it costs less than looking it up.
            return list(self._filed)
        found: list[dict[int, T]] = []
        self._top.gather(event.payload, event.meta, found)
        if len(found) < 2:
            return list(found[0].values()) if found else ()
        merged: dict[int, T] = {}
        for rules in found:
            merged.update(rules)
        return [merged[order] for order in sorted(merged)]

    def _shelves_for(self, shelf: _Shelf[T], needs: list[Need], places: int) -> list[_Shelf[T]]:
        if shelf is not self._top:
            if len(shelf.rules) < _FEW_RULES:
                return [shelf]
            needs = [need for need in needs if places * len(need) <= _MOST_PLACES]
        if not needs:
            return [shelf]
        best = needs[0]
        if len(needs) > 1:
            best = min(needs, key=lambda need: (max(probe.cost for probe in need), shelf.crowd(need)))
        rest = [need for need in needs if need is not best]
        return [
            end for probe in best for end in self._shelves_for(shelf.below(probe), rest, places * len(best))
        ]
