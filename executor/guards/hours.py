"""The `active` guard: the hours and days in which a rule may start."""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from reactor_core.config import Config
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.fields import Text, Zone

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SPANS = {"weekday": "mon-fri", "weekend": "sat-sun"}
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))? *- *(\d\d?)(?::([0-5]\d))?")
_DAY_MINUTES = 24 * 60


class Active(Config):
    """The hours and days in which a rule may start."""

    hours: Text = Field("00:00-24:00", examples=["09:00-18:00", "22:00-06:00"])
    days: str | tuple[str, ...] = Field("mon-sun", examples=["mon-fri", ["sat", "sun"]])
    timezone: Zone | None = None

    @field_validator("hours")
    @classmethod
    def _check_hours(cls, hours: str) -> str:
        _minutes(hours)
        return hours

    @field_validator("days")
    @classmethod
    def _check_days(cls, days: str | tuple[str, ...]) -> str | tuple[str, ...]:
        _weekdays(days)
        return days

    def opens(self, now: float, default_zone: ZoneInfo) -> float:
        """`now` inside the hours, else their next start. Hours past midnight belong to the day they began."""
        zone = ZoneInfo(self.timezone) if self.timezone else default_zone
        start, end = _minutes(self.hours)
        day = datetime.fromtimestamp(now, zone).date() - timedelta(days=1)
        while day.weekday() not in _weekdays(self.days) or _moment(day, end, zone) <= now:
            day += timedelta(days=1)
        return max(now, _moment(day, start, zone))


def _moment(day: date, minutes: int, zone: ZoneInfo) -> float:
    return (datetime.combine(day, time(), zone) + timedelta(minutes=minutes)).timestamp()


@lru_cache(maxsize=256)
def _minutes(hours: str) -> tuple[int, int]:
    if found := _HOURS.fullmatch(hours.strip()):
        start, end = (int(found[i]) * 60 + int(found[i + 1] or 0) for i in (1, 3))
        if start != end and start < _DAY_MINUTES and end <= _DAY_MINUTES:
            return start, end if end > start else end + _DAY_MINUTES
    raise InvalidInput(f'"{hours}" is not a span of hours; write it like 09:00-18:00 or 22:00-06:00')


@lru_cache(maxsize=256)
def _weekdays(days: str | tuple[str, ...]) -> frozenset[int]:
    chosen: set[int] = set()
    for span in (days if isinstance(days, str) else ",".join(days)).split(","):
        first, _, last = _SPANS.get(span.strip().lower().removesuffix("s"), span).partition("-")
        start, end = _weekday(first), _weekday(last or first)
        chosen.update((start + offset) % 7 for offset in range((end - start) % 7 + 1))
    return frozenset(chosen)


def _weekday(name: str) -> int:
    typed = name.strip().lower()
    for number, day in enumerate(_DAYS):
        if len(typed) >= 3 and day.startswith(typed):
            return number
    raise InvalidInput(f'unknown day "{name.strip()}"{did_you_mean(typed, [day[:3] for day in _DAYS])}')
