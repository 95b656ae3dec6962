"""What one leaf saw and concluded. Its wording is put together only when someone reads it."""

from typing import NamedTuple

from conditions.nodes import Leaf
from conditions.values import literal
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip

_MAX_SHOWN_LENGTH = 120
RESULT_WORDS = {True: "yes", False: "no", None: "unknown"}


class Verdict(NamedTuple):
    """The result of one condition on one reading, with the values that it saw."""

    leaf: Leaf
    values: list[Json]
    result: bool | None
    """None where a failed read leaves it unknown."""
    reason: str = ""
    before: Json = None
    hint: str | None = None
    """For a path that selected nothing: a near one that would have."""

    @property
    def path(self) -> str:
        return self.leaf.selector.path.text

    @property
    def op(self) -> str:
        return self.leaf.op

    @property
    def expected(self) -> Json:
        return self.leaf.value

    @property
    def actual(self) -> Json:
        return clip(self.leaf.selector.collapse(self.values))

    @property
    def text(self) -> str:
        """Such as `$.load is above 90: no (saw 42)`."""
        return self._describe(self.actual)

    def _describe(self, actual: Json) -> str:
        details = [f"saw {_brief(actual)}" if self.values else "saw nothing"]
        if self.reason:
            details.append(self.reason)
        elif self.before is not None:
            details.append(f"it was {_brief(clip(self.before))}")
        if self.hint:
            details.append(self.hint)
        return f"{_shorten(self.leaf.describe(), 300)}: {RESULT_WORDS[self.result]} ({'; '.join(details)})"

    def as_json(self) -> dict[str, Json]:
        leaf, actual = self.leaf, self.actual
        described = {
            "path": leaf.selector.path.text,
            "in": "meta" if leaf.selector.in_meta else "payload",
            "op": leaf.op,
            "expected": clip(leaf.value),
            "actual": actual,
            "found": bool(self.values),
            "result": self.result,
            "text": self._describe(actual),
        }
        if self.before is not None:
            described["previous"] = clip(self.before)
        if self.reason:
            described["reason"] = self.reason
        if self.hint is not None:
            described["hint"] = self.hint
        return described


def _brief(value: Json) -> str:
    return _shorten(literal(value), _MAX_SHOWN_LENGTH)


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
