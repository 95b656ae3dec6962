"""Tables for `ne` and `not`. A key is a condition, and it is found when no selected value passes it."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias, TypeVar

from conditions.index.tables import LookupTable, key_of, keys_for
from conditions.index.texts import PatternSet
from conditions.nodes import Leaf
from conditions.numbers import is_number, number_of
from conditions.operators.base import EQ, OPERATORS, ValueTest
from conditions.paths.plain import MISSING
from conditions.selector import Selector
from conditions.values import literal
from reactor_core.event import Json

P = TypeVar("P")
_Choices: TypeAlias = dict[Hashable, dict[str, tuple[ValueTest, set[Leaf]]]]
"""For each value that conditions name, by its key and its spelling: its test, and those conditions."""

_MAX_TESTED_ONE_BY_ONE = 4
_EXACT_TYPES = frozenset({str, int, bool, type(None)})
"""Equal values of one such type pass the same tests. 0.0 and -0.0 do not, nor do [1] and [true]."""


class ExclusionTable(LookupTable[P]):
    """Tests each distinct condition once. Subclasses find those that fail among many without testing all."""

    passes_missing = True

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._get, self._in_meta, self._pick = selector.path.get, selector.in_meta, selector.pick
        self._excluding: Json = None
        self._excluding_type: type | None = None
        """The last value that passed every condition, and its type."""

    def add(self, key: Leaf, place: P) -> None:
        super().add(key, place)
        self._excluding_type = None

    def look_up(self, payload: Json, meta: Json) -> Iterable[P]:
        value: Json = MISSING
        if self._get is None:
            values = self._select(payload, meta)
        else:
            value = self._get(meta if self._in_meta else payload)
            if type(value) is self._excluding_type and value == self._excluding:
                return ()
            values = [] if value is MISSING else self._pick([value])
        if not values:
            return self.places.values()
        if len(self.places) > _MAX_TESTED_ONE_BY_ONE:
            found = [self.places[leaf] for leaf in self._failing(values)]
        else:
            found = [place for leaf, place in self.places.items() if _fails(leaf, values)]
        if not found and type(value) in _EXACT_TYPES:
            self._excluding, self._excluding_type = value, type(value)
        return found

    def _failing(self, values: list[Json]) -> Iterable[Leaf]:
        return (leaf for leaf in self.places if _fails(leaf, values))


def _fails(leaf: Leaf, values: list[Json]) -> bool:
    return True not in map(leaf.test(), values)


class _ValueExclusions(ExclusionTable[P]):
    """For `ne`, and for `eq` and `in` under `not`."""

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._choices: _Choices | None = None
        """Made when an event first needs it."""
        self._leaves: set[Leaf] = set()

    def add(self, key: Leaf, place: P) -> None:
        super().add(key, place)
        if self._choices is not None:
            self._file(key, self._choices)

    def remove(self, key: Leaf) -> None:
        super().remove(key)
        self._choices = None

    def _file(self, leaf: Leaf, choices: _Choices) -> None:
        self._leaves.add(leaf)
        for choice in leaf.operand if leaf.op == "in" else [leaf.operand]:
            for key in keys_for(choice):
                spellings = choices.setdefault(key, {})
                if (spelling := literal(choice)) not in spellings:
                    spellings[spelling] = EQ.prepare(choice), set()
                spellings[spelling][1].add(leaf)

    def _failing(self, values: list[Json]) -> Iterable[Leaf]:
        return self._without(values)

    def _without(self, values: Iterable[Json]) -> Iterable[Leaf]:
        """The conditions that name none of these values."""
        if (choices := self._choices) is None:
            choices, self._leaves = {}, set()
            for leaf in self.places:
                self._file(leaf, choices)
            self._choices = choices
        passed: set[Leaf] = set()
        for value in values:
            for test, leaves in choices.get(key_of(value), {}).values():
                if test(value) is True:
                    if len(leaves) == len(self.places):
                        return ()
                    passed |= leaves
        return self._leaves - passed


class _MemberExclusions(_ValueExclusions[P]):
    """For `contains` under `not`."""

    def _failing(self, values: list[Json]) -> Iterable[Leaf]:
        members = [member for value in values if isinstance(value, list) for member in value]
        others = [value for value in values if not isinstance(value, list)]
        return (leaf for leaf in (self._without(members) if members else self.places) if _fails(leaf, others))


class _PatternExclusions(ExclusionTable[P]):
    """For `matches` under `not`."""

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._patterns = PatternSet()
        self._leaves: dict[str, Leaf] = {}

    def add(self, key: Leaf, place: P) -> None:
        super().add(key, place)
        self._leaves[key.value] = key
        self._patterns.add(key.value)

    def remove(self, key: Leaf) -> None:
        super().remove(key)
        del self._leaves[key.value]
        self._patterns.remove(key.value)

    def _failing(self, values: list[Json]) -> Iterable[Leaf]:
        return map(self._leaves.__getitem__, self._patterns.absent_from(values))


class _BoundExclusions(ExclusionTable[P]):
    """For the four orderings under `not`. A value that passes a bound passes all weaker ones of its kind."""

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._kinds: dict[tuple[str, bool, bool], list[Leaf]] = {}
        """The conditions of each kind, from the lowest bound to the highest."""

    def add(self, key: Leaf, place: P) -> None:
        super().add(key, place)
        insort(self._kinds.setdefault(_kind_of_bound(key), []), key, key=_bound)

    def remove(self, key: Leaf) -> None:
        super().remove(key)
        leaves = self._kinds[kind := _kind_of_bound(key)]
        del leaves[leaves.index(key, bisect_left(leaves, _bound(key), key=_bound))]
        if not leaves:
            del self._kinds[kind]

    def _failing(self, values: list[Json]) -> Iterable[Leaf]:
        failing = []
        for (op, is_quoted, _), leaves in self._kinds.items():
            for leaf in reversed(leaves) if op[0] == "g" else leaves:
                if _fails(leaf, values):
                    failing.append(leaf)
                elif not (is_quoted and None in map(number_of, values)):  # A date meets "2026" as text.
                    break
        return failing


def _bound(leaf: Leaf) -> Json:
    return leaf.operand if (number := number_of(leaf.operand)) is None else number


def _kind_of_bound(leaf: Leaf) -> tuple[str, bool, bool]:
    """The operator, whether the bound is a number in quotes, and whether it is a number at all."""
    is_numeric = is_number(_bound(leaf))
    return leaf.op, is_numeric and not is_number(leaf.operand), is_numeric


def exclusion_table(leaf: Leaf) -> type[ExclusionTable[Any]] | None:
    """None for a plugin's operator, which may not give the same answer twice."""
    match leaf.op:
        case "eq" | "ne" | "in":
            return _ValueExclusions
        case "contains":
            return _MemberExclusions
        case "matches" if isinstance(leaf.value, str):
            return _PatternExclusions
        case "gt" | "gte" | "lt" | "lte" if leaf.operand == leaf.operand:  # NaN has no order
            return _BoundExclusions
    return ExclusionTable if leaf.op in OPERATORS.built_in else None
