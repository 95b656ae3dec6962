"""What the readers of YAML and of JSON rule files share: plain values, their lines and their flaws."""

import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from reactor_core.errors import InvalidInput, TooLarge
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value, after the index of its document."""

MAX_DEPTH = 200
OUTLINE_DEPTH = 3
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
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line = line
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Flaw:
    """A fault in one value, which leaves the rest of the file readable."""

    place: Place
    line: int
    message: str
    valid_yaml: bool = False
    """Sound in someone else's data, though hardly what the author of a rule meant."""


@dataclass(frozen=True, slots=True)
class Documents:
    values: list[Json] = field(default_factory=list)
    lines: dict[Place, int] = field(default_factory=dict)
    """Where the lists and mappings near the top begin, and everything in the parts asked for."""
    flaws: list[Flaw] = field(default_factory=list)


def too_deep(line: int) -> Unparsable:
    return Unparsable(line, f"values nest deeper than the limit of {MAX_DEPTH}")


def duplicate_key(key: str) -> str:
    return f'the key "{key}" appears twice here; keep one'


def in_outline(place: Place) -> bool:
    """A document, one of its items or keys, or an item or key under such a key."""
    return len(place) < OUTLINE_DEPTH or (len(place) == OUTLINE_DEPTH and isinstance(place[1], str))


def is_detailed(place: Place, detailed: Collection[Place]) -> bool:
    return any(place[:length] in detailed for length in range(1, OUTLINE_DEPTH + 1))


def decode(data: str | bytes, max_size: int) -> str:
    if len(data) > max_size:
        raise TooLarge(f"the file is larger than the limit of {max_size:,} bytes")
    if isinstance(data, str):
        return data.removeprefix("\ufeff")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unparsable(line, "the file is not UTF-8 text; save it as UTF-8") from None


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
