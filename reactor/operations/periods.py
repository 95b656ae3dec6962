"""The `since` and `until` arguments of operations."""

from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from reactor_core.errors import InvalidInput
from reactor_core.fields import parse_duration


def parse_moment(text: str, zone: ZoneInfo, now: float) -> float:
    """A duration counts back from now. A date means its start. A time without an offset is in `zone`."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip().upper())
        return max(moment.replace(tzinfo=moment.tzinfo or zone).timestamp(), 0)
    if not text.strip().isdecimal():  # A bare `7` or `2030` is hardly meant as seconds.
        with suppress(InvalidInput):
            return now - parse_duration(text)
    raise InvalidInput(
        f'"{text}" is neither a duration nor a date; write it like 12h, 7d, 2030-06-01 or 2030-06-01T09:00'
    )
