"""IANA time zones as people type them."""

from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator

from reactor_core.errors import InvalidInput, did_you_mean


@lru_cache(maxsize=256)
def zone_name(typed: str) -> str:
    try:
        return ZoneInfo(typed).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        names = {name.lower(): name for name in available_timezones()}
    if name := names.get(typed.strip().lower().replace(" ", "_")):
        return name
    hint = did_you_mean(typed, names.values()) or "; use an IANA name such as Europe/Berlin"
    raise InvalidInput(f'unknown time zone "{typed}"{hint}')


Zone = Annotated[str, AfterValidator(zone_name)]
