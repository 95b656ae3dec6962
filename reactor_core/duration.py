"""Durations as people write them: 500ms, 30s, 5m, 1h30m, 2d, or bare seconds."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from reactor_core.clock import UNITS
from reactor_core.errors import InvalidInput

_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|[dhms]|$) *")
_WHOLE = re.compile(f"(?:{_PART.pattern})+")
_LONGEST = 3650 * 86400


def parse_duration(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        seconds = float(min(value, _LONGEST + 1))
    elif isinstance(value, str) and len(value) < 40 and _WHOLE.fullmatch(text := value.strip().lower()):
        parts = _PART.findall(text)
        if len(parts) > 1 and not parts[-1][1]:
            raise InvalidInput(f'the last number of "{value}" needs a unit: ms, s, m, h or d')
        seconds = sum(float(number) * UNITS[unit or "s"] for number, unit in parts)
    else:
        raise InvalidInput(f'"{value}" is not a duration; write it like 500ms, 30s, 5m, 1h30m or 2d')
    if not 0 <= seconds <= _LONGEST:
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
