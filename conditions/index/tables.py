"""Tables that go from what a path selects to the places filed under it. They may give too many."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable
from itertools import accumulate
from typing import Any, ClassVar, Generic, TypeVar

from conditions.numbers import number_of
from conditions.selector import Selector
from conditions.values import TRUTH_WORDS, text_of
from reactor_core.event import Json

P = TypeVar("P")

_CONTAINER = ()


def key_of(value: Json) -> Hashable:
    """Values that `eq` may hold equal have the same key."""
    if isinstance(value, str):
        number = number_of(str(value))  # Text that is no number under `decimal` may still equal a spelling.
        return TRUTH_WORDS.get(value, value) if number is None else number
    return _CONTAINER if isinstance(value, (dict, list)) else value


def keys_for(expected: Json) -> Iterable[Hashable]:
    if isinstance(expected, (int, float)):
        return {key_of(expected), key_of(text_of(expected))}  # 0x10 is 16, and also the text "0x10"
    return (key_of(expected),)


class LookupTable(Generic[P]):
    """Maps keys to places in the index. Each subclass says which keys the selected values give."""

    rank: ClassVar[int]
    """Rules are filed in the table of the lowest rank that they can use."""
    passes_missing: ClassVar[bool] = False
    """Its places are found also when the path selects nothing."""

    def __init__(self, selector: Selector) -> None:
        self._select = selector.select
        self.places: dict[Any, P] = {}

    def add(self, key: Any, place: P) -> None:
        self.places[key] = place

    def remove(self, key: Any) -> None:
        del self.places[key]

    def look_up(self, payload: Json, meta: Json) -> Iterable[P]:
        values = self._select(payload, meta)
        return [self.places[key] for key in self.places.keys() & self._keys(values)] if values else []

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        raise NotImplementedError


class ValueTable(LookupTable[P]):
    """Looks up by the value itself, for `eq` and `in`."""

    rank = 0

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        return map(key_of, values)


class MemberTable(LookupTable[P]):
    """Looks up by the members of a list, or the keys of an object."""

    rank = 1

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        return [key_of(member) for value in values if isinstance(value, (list, dict)) for member in value]


class KeyTable(LookupTable[P]):
    """Looks up by the exact keys of one object."""

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        return values[0].keys() if isinstance(values[0], dict) else ()


class PresenceTable(LookupTable[P]):
    """Has one place, which is found whenever the path selects anything."""

    rank = 4

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        return (None,)


class RangeTable(LookupTable[P]):
    """Looks up numbers. Its keys are (low, high), with both ends included."""

    rank = 3

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._sorted: list[tuple[float, float]] = []
        self._highest_so_far: list[float] = []

    def add(self, key: tuple[float, float], place: P) -> None:
        super().add(key, place)
        self._sorted = []

    def remove(self, key: tuple[float, float]) -> None:
        super().remove(key)
        self._sorted = []

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        numbers = [number for number in map(number_of, values) if number is not None and number == number]
        if not numbers:
            return ()
        if not self._sorted:
            self._sorted = sorted(self.places)
            self._highest_so_far = list(accumulate((high for _, high in self._sorted), max))
        least = min(numbers)
        start = bisect_left(self._highest_so_far, least)
        end = bisect_right(self._sorted, max(numbers), key=lambda span: span[0])
        return [span for span in self._sorted[start:end] if span[1] >= least]


class BandTable(RangeTable[P]):
    """Holds ranges with two ends. They are kept apart, as one open end would slow every search."""

    rank = 2
