"""A table of regular expressions, which RE2 tries hundreds at a time in one pass over the text."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from conditions.index.tables import LookupTable
from conditions.regex import re2_options, utf8
from conditions.selector import Selector
from conditions.values import text_of
from reactor_core.event import Json

P = TypeVar("P")

_BATCH_SIZE = 500
"""An edit compiles one batch again, in a few milliseconds."""


def pattern_for(text: str) -> str:
    """A pattern that finds this text."""
    return r"\Q" + text.replace(r"\E", r"\E\\E\Q") + r"\E"


class _Batch:
    def __init__(self) -> None:
        self.patterns: set[str] = set()
        self._compiled: list[str] = []
        self._set: Any = None

    def add(self, pattern: str) -> None:
        self.patterns.add(pattern)
        self._compiled = []
        if len(self.patterns) == _BATCH_SIZE:
            self._compile()  # now, so that the first event does not wait for every batch

    def found_in(self, text: bytes) -> Iterable[str]:
        if not self._compiled:
            self._compile()
        if self._set is None or not (hits := self._set.Match(text)):
            return self.patterns
        return [self._compiled[hit] for hit in hits if hit]

    def _compile(self) -> None:
        import re2

        # RE2 reports running out of memory as "no match". The empty pattern, which always matches, shows it.
        self._compiled = ["", *self.patterns]
        self._set = re2.Set.SearchSet(re2_options())
        try:
            for pattern in self._compiled:
                self._set.Add(utf8(pattern))
            self._set.Compile()
        except re2.error:
            self._set = None


class TextTable(LookupTable[P]):
    """Looks up by the patterns that occur in the selected text, for `contains` and `matches`."""

    rank = 1

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._batches: list[_Batch] = []

    def add(self, key: str, place: P) -> None:
        super().add(key, place)
        batch = next((batch for batch in self._batches if len(batch.patterns) < _BATCH_SIZE), None)
        if batch is None:
            self._batches.append(batch := _Batch())
        batch.add(key)

    def remove(self, key: str) -> None:
        super().remove(key)
        for batch in self._batches:
            batch.patterns.discard(key)
        self._batches = [batch for batch in self._batches if batch.patterns]

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        texts = {utf8(text) for text in map(text_of, values) if text is not None}
        return [pattern for text in texts for batch in self._batches for pattern in batch.found_in(text)]
