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
        hits = self._hits(text)
        return [self._compiled[hit] for hit in hits if hit] if hits else self.patterns

    def absent_from(self, texts: Iterable[bytes]) -> Iterable[str]:
        found: set[int] = set()
        for text in texts:
            if len(hits := self._hits(text)) == len(self._compiled):
                return ()
            found.update(hits)
        return self.patterns.difference(self._compiled[hit] for hit in found if hit)

    def _hits(self, text: bytes) -> list[int]:
        """Empty if RE2 cannot tell."""
        if not self._compiled:
            self._compile()
        return (self._set and self._set.Match(text)) or []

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


class PatternSet:
    """Any number of patterns. Where RE2 cannot tell, a pattern counts as both found and absent."""

    def __init__(self) -> None:
        self._batches: list[_Batch] = []

    def add(self, pattern: str) -> None:
        batch = next((batch for batch in self._batches if len(batch.patterns) < _BATCH_SIZE), None)
        if batch is None:
            self._batches.append(batch := _Batch())
        batch.add(pattern)

    def remove(self, pattern: str) -> None:
        for batch in self._batches:
            batch.patterns.discard(pattern)
        self._batches = [batch for batch in self._batches if batch.patterns]

    def found_in(self, values: list[Json]) -> list[str]:
        texts = _texts(values)
        return [pattern for text in texts for batch in self._batches for pattern in batch.found_in(text)]

    def absent_from(self, values: list[Json]) -> list[str]:
        texts = _texts(values)
        return [pattern for batch in self._batches for pattern in batch.absent_from(texts)]


def _texts(values: list[Json]) -> set[bytes]:
    return {utf8(text) for text in map(text_of, values) if text is not None}


class TextTable(LookupTable[P]):
    """Looks up by the patterns that occur in the selected text, for `contains` and `matches`."""

    rank = 1

    def __init__(self, selector: Selector) -> None:
        super().__init__(selector)
        self._patterns = PatternSet()

    def add(self, key: str, place: P) -> None:
        super().add(key, place)
        self._patterns.add(key)

    def remove(self, key: str) -> None:
        super().remove(key)
        self._patterns.remove(key)

    def _keys(self, values: list[Json]) -> Iterable[Hashable]:
        return self._patterns.found_in(values)
