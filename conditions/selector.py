"""Where a condition looks: a path into the payload or into meta, and what to extract there."""

from dataclasses import dataclass
from functools import lru_cache

from conditions.numbers import with_decimal
from conditions.paths import CompiledPath, parse_path, plain_path
from conditions.regex import compile_regex
from conditions.values import text_of, with_sorted_keys
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class Selector:
    """A path into the payload or into meta. `extract` is a regular expression that picks text out."""

    in_meta: bool
    path: CompiledPath
    extract: str | None = None
    decimal: str | None = None
    """If it is set, text is read as numbers with this decimal mark."""

    def find(self, payload: Json, meta: Json) -> list[Json]:
        return self.path.select(meta if self.in_meta else payload)

    def pick(self, found: list[Json]) -> list[Json]:
        """The values to compare, out of those found."""
        if self.extract is not None:
            regex = compile_regex(self.extract)
            picked = (regex.extract(text) for text in map(text_of, found) if text is not None)
            found = [text for text in picked if text is not None]
        return found if self.decimal is None else [with_decimal(value, self.decimal) for value in found]

    def select(self, payload: Json, meta: Json) -> list[Json]:
        return self.pick(self.find(payload, meta))

    def select_in_order(self, payload: Json, meta: Json) -> list[Json]:
        """Like `select`, but the order of an object's keys does not decide that of the values."""
        data = meta if self.in_meta else payload
        return self.pick(self.path.select(data if self.path.plain else with_sorted_keys(data)))

    def collapse(self, values: list[Json]) -> Json:
        """Selected values as people expect to see them: a list only where there may be several."""
        if not values:
            return None
        return values[0] if self.path.get else values

    def describe(self) -> str:
        place = f"meta {self.path.text}" if self.in_meta else self.path.text
        if self.decimal is not None:
            place += f' (decimal "{self.decimal}")'
        return place if self.extract is None else f"/{self.extract}/ in {place}"


@lru_cache(maxsize=4096)
def selector_for(in_meta: bool, text: str, extract: str | None, decimal: str | None) -> Selector:
    path = parse_path(text)
    if in_meta and path.plain and path.steps[:1] == ("headers",):
        # Sources give header names in lower case; people copy them from documentation.
        path = plain_path(tuple(step.lower() if type(step) is str else step for step in path.steps))
    return Selector(in_meta, path, extract, decimal)
