"""What the readers of YAML and of JSON rule files share: plain values, their lines and their flaws."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt
from reactor_core.parsing.text import REPLACEMENT, decode_text

DocumentPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value, after the index of its document."""

MAX_DEPTH = 200
TOP_LEVEL_DEPTH = 3
"""The length of the longest place that a rule or workflow can have."""
_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,400})|(?P<based>0o[0-7]{1,300}|0x[0-9a-fA-F]{1,300})"
    r"|[-+]?(?:\.[0-9]+|[0-9]{1,400}(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)


class Unparsable(InvalidInput):
    """A file cannot be parsed at all. `reason` says what to change on the line."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Flaw:
    """A problem in one value, such as a duplicate key, that leaves the rest of the file readable.

    The parser knows nothing of rules. The rule loader reports a flaw as a `Mistake` of the rule it is in.
    """

    place: DocumentPath
    line: int
    message: str
    valid_yaml: bool = False
    """True if YAML allows it. It is then accepted in a data file, and is a mistake only in a rule."""


@dataclass(frozen=True, slots=True)
class Documents:
    """A parsed file: one value for each of its documents, with line numbers and flaws."""

    values: list[Json] = field(default_factory=list)
    lines: dict[DocumentPath, int] = field(default_factory=dict)
    """The first line of each list and mapping near the top, and of each value in the `detailed` places."""
    flaws: list[Flaw] = field(default_factory=list)


def too_deep(line: int) -> Unparsable:
    return Unparsable(line, f"values nest deeper than the limit of {MAX_DEPTH}")


def duplicate_key(key: str) -> str:
    return f'the key "{key}" appears twice here; keep one'


def is_top_level(place: DocumentPath) -> bool:
    """Whether a rule or workflow can be here: a document, an item or key of it, or one under such a key."""
    return len(place) < TOP_LEVEL_DEPTH or (len(place) == TOP_LEVEL_DEPTH and isinstance(place[1], str))


def is_detailed(place: DocumentPath, detailed: Collection[DocumentPath]) -> bool:
    return any(place[:length] in detailed for length in range(1, TOP_LEVEL_DEPTH + 1))


def decode(data: str | bytes, max_size: int) -> str:
    """The text of a file, without its BOM. Raises InvalidInput if it is too large or is not text."""
    if len(data) > max_size:
        raise TooLarge(f"the file is larger than the limit of {max_size:,} bytes")
    if isinstance(data, str):
        return data.removeprefix("\ufeff")
    text, _, is_broken = decode_text(data)
    if is_broken or "\0" in text[:4]:  # UTF-32, or UTF-16 without a BOM
        line = text.count("\n", 0, text.index(REPLACEMENT)) + 1 if is_broken else 1
        raise Unparsable(line, "the file is not UTF-8 text; save it as UTF-8")
    return text


def scalar(text: str) -> Json:
    """What unquoted text means. Numbers that JSON cannot hold, such as `.inf` or `12e4567`, stay text."""
    if not (match := _NUMBER.fullmatch(text)):
        return _WORDS.get(text, text)
    number = int(text, 0 if match["based"] else 10) if match.lastgroup else float(text)
    if isinstance(number, float) and math.isinf(number):
        return text
    if repr(number) == text:
        return number
    spelt = SpeltInt(number) if isinstance(number, int) else SpeltFloat(number)
    spelt.spelling = text
    return spelt
