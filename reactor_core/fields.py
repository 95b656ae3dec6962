"""Pydantic field types for values as people write them in rules and settings.

They cover durations, time zones, HTTP methods, text without quotes, and one value in place of a list.
Each accepts the usual spellings, and refuses the rest with a message that names the fix.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema
from typing_extensions import TypeAliasType

from reactor_core.clock import UNITS
from reactor_core.errors import InvalidInput, did_you_mean, nearest_or_all

_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|[dhms]|$) *")
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern})+")
_MAX_DURATION = 3650 * 86400


def parse_duration(value: object) -> float:
    """The seconds in 500ms, 30s, 5m, 1h30m or 2d. A bare number is seconds."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(min(value, _MAX_DURATION + 1))
    elif isinstance(value, str) and len(value) < 40 and _DURATION.fullmatch(text := value.strip().lower()):
        parts = _DURATION_PART.findall(text)
        if len(parts) > 1 and not parts[-1][1]:
            raise InvalidInput(f'the last number of "{value}" needs a unit: ms, s, m, h or d')
        seconds = sum(float(number) * UNITS[unit or "s"] for number, unit in parts)
    else:
        raise InvalidInput(f'"{value}" is not a duration; write it like 500ms, 30s, 5m, 1h30m or 2d')
    if not 0 <= seconds <= _MAX_DURATION:
        raise InvalidInput("a duration must lie between 0 and ten years")
    return seconds


def _more_than_zero(seconds: float) -> float:
    if seconds == 0:
        raise InvalidInput("this duration must be more than 0")
    return seconds


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "5m", "1h30m"]}),
]
PositiveDuration = Annotated[Duration, AfterValidator(_more_than_zero)]


def one_or_many(item: Any, name: str | None = None) -> BeforeValidator:
    """Annotates a tuple of `item`. With a name, a JSON Schema spells the item out only once."""
    if name:
        item = TypeAliasType(name, item)  # type: ignore[misc]
    return BeforeValidator(_as_list, json_schema_input_type=list[item] | item)


def one_or_all(items: tuple[str, ...]) -> str | tuple[str, ...]:
    """Serializes a single item as text, as the stored identities of release 0.1.0 have it."""
    return items[0] if len(items) == 1 else items


def _as_list(value: object) -> object:
    if value is None:  # the key was left empty
        return ()
    return value if isinstance(value, list | tuple) else (value,)


_MethodName = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def _parse_method(written: object) -> str:
    if (method := str(written).strip().upper()) not in get_args(_MethodName):
        raise InvalidInput(
            f'unknown method "{written}"{did_you_mean(method, map(str.lower, get_args(_MethodName)))}'
        )
    return method


Method = Annotated[_MethodName, BeforeValidator(_parse_method)]


class SpeltInt(int):
    """An unquoted `007`: 7 against a number, "007" against text."""

    spelling: str


class SpeltFloat(float):
    """An unquoted `1.10`: 1.1 against a number, "1.10" against text."""

    spelling: str


def spelling(value: bool | float) -> str:
    """A number or boolean as its author typed it."""
    if isinstance(value, SpeltInt | SpeltFloat):
        return value.spelling
    return str(value).lower()


def as_text(value: object) -> object:
    return spelling(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(as_text)]
"""A text field for which people leave out the quotes: `run: true`, `VERSION: 1.10`."""


def _refuse_template(text: str) -> str:
    if "{{" in text:
        raise InvalidInput("this key takes no template, so {{ would be taken literally; write the value out")
    return text


PlainText = Annotated[Text, AfterValidator(_refuse_template)]
"""The text of a key that is never rendered."""


@lru_cache(maxsize=256)
def zone_name(typed: str) -> str:
    """The IANA name of a time zone that was typed in any letter case."""
    try:
        return ZoneInfo(typed).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        names = {name.lower(): name for name in available_timezones()}
    if name := names.get(typed.strip().lower().replace(" ", "_")):
        return name
    hint = did_you_mean(typed, names.values()) or "; use an IANA name such as Europe/Berlin"
    raise InvalidInput(f'unknown time zone "{typed}"{hint}')


Zone = Annotated[str, AfterValidator(zone_name)]


def some_of(noun: str, known: Collection[str]) -> BeforeValidator:
    """Annotates a tuple of one or more of the `known` words. Messages call each a `noun`."""
    spellings = {word.lower(): word for word in known}

    def validate(value: object) -> tuple[str, ...]:
        typed = value if isinstance(value, list | tuple) else [value]
        lowered = (str(word).strip().lower() for word in typed)
        words = tuple(dict.fromkeys(spellings.get(word, word) for word in lowered))
        if not words:
            raise InvalidInput(f"name at least one {noun} of: {', '.join(known)}")
        for word in words:
            if word not in known:
                raise InvalidInput(f'unknown {noun} "{word}"{nearest_or_all(word, known)}')
        return words

    word: Any = Literal[tuple(known)]
    return BeforeValidator(validate, json_schema_input_type=word | list[word])
