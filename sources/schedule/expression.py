"""Cron expressions, as plain functions of a time."""

import re
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from reactor_core.errors import InvalidInput, did_you_mean

DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_MAX_SEARCH_SECONDS = 50 * 366 * DAY

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = {
    "second": (60, "0-59"),
    "minute": (60, "0-59"),
    "hour": (24, "0-23"),
    "day-of-month": (31, "1-31 or L"),
    "month": (12, "1-12 or JAN-DEC"),
    "day-of-week": (7, "0-7 or SUN-SAT"),
}
_LONG_NAME = re.compile(
    r"\b(?:(?:SUN|MON|TUES|WEDNES|THURS|FRI|SATUR)DAY|JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST"
    r"|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER)\b"
)


class CronExpression:
    """cronsim matches readings of the wall clock; this class maps them to moments, across clock changes.

    As in Debian's cron, a fixed time of day runs once on the day of a change, while an expression whose
    minute or hour starts with `*` follows the clock through the skipped or repeated hour.
    """

    def __init__(self, fields: list[str]) -> None:
        self._text = " ".join(fields)
        self._pattern = pattern = CronSim(self._text, _EPOCH)
        self._fixed = not any(field.startswith("*") for field in pattern.parts[1:3])
        self._clock = (sorted(pattern.hours), sorted(pattern.minutes), sorted(pattern.seconds))

    def after(self, moment: float, zone: ZoneInfo) -> float | None:
        """The first slot later than `moment`."""
        return _cached_after(self, int(moment // 1), zone)

    def count(self, start: float, end: float, zone: ZoneInfo) -> int:
        """The slots later than `start`, up to and including `end`. Costs by the day, not by the slot."""
        start, end = int(start), int(end)
        steady = _offset(start, zone) == _offset(end, zone)
        if steady and end - start <= DAY:
            return self._count_on_wall(self._wall(start, zone), self._wall(end, zone))
        if end - start == 1:
            return int(self.after(start, zone) == end)
        middle = (start + end) // 2
        return self.count(start, middle, zone) + self.count(middle, end, zone)

    def most_per_day(self, zone: ZoneInfo) -> int:
        hours, minutes, seconds = map(len, self._clock)
        year = datetime.now(UTC).year
        has_long_day = zone.utcoffset(datetime(year, 1, 1)) != zone.utcoffset(datetime(year, 7, 1))
        return (hours + (has_long_day and not self._fixed)) * minutes * seconds

    def words(self) -> str:
        """Such as "at 09:00 on Monday through Friday"."""
        sentence: str = self._pattern.explain()
        return sentence[0].lower() + sentence[1:]

    def _after(self, moment: int, zone: ZoneInfo) -> int | None:
        return self._fixed_after(moment, zone) if self._fixed else self._running_after(moment, zone)

    def _fixed_after(self, moment: int, zone: ZoneInfo) -> int | None:
        if (wall := self._next_on_wall(self._wall(moment, zone))) is None:
            return None
        local = (_EPOCH + wall * _SECOND).replace(tzinfo=zone)
        first, second = int(local.timestamp()), int(local.replace(fold=1).timestamp())
        skipped = second < first
        return _change_between(second, first, zone) if skipped else first

    def _running_after(self, moment: int, zone: ZoneInfo) -> int | None:
        give_up = moment + _MAX_SEARCH_SECONDS
        while moment < give_up:
            offset = _offset(moment + 1, zone)
            if (wall := self._next_on_wall(moment + offset)) is None:
                break
            found = wall - offset
            horizon = min(found, moment + DAY)
            if _offset(horizon, zone) != offset:
                moment = _change_between(moment + 1, horizon, zone) - 1
            elif horizon == found:
                return found
            else:
                moment = max(horizon, found - 2 * DAY)
        return None

    def _wall(self, moment: int, zone: ZoneInfo) -> int:
        """The clock's reading, in seconds. For a fixed time it stands still during a repeated hour."""
        if self._fixed and datetime.fromtimestamp(moment, zone).fold:
            moment = _change_between(moment - DAY, moment, zone) - 1
        return moment + _offset(moment, zone)

    def _next_on_wall(self, wall: int) -> int | None:
        found = next(CronSim(self._text, _EPOCH + wall * _SECOND), None)
        return None if found is None else (found - _EPOCH) // _SECOND

    def _count_on_wall(self, start: int, end: int) -> int:
        total = 0
        for midnight in range(start - start % DAY, end + 1, DAY):
            day = (_EPOCH + midnight * _SECOND).date()
            if day.month in self._pattern.months and self._pattern.match_day(day):
                total += self._slots_until(end - midnight) - self._slots_until(start - midnight)
        return total

    def _slots_until(self, second_of_day: int) -> int:
        hours, minutes, seconds = self._clock
        hour, rest = divmod(second_of_day, 3600)
        minute, second = divmod(rest, 60)
        slots = bisect_left(hours, hour) * len(minutes) * len(seconds)
        if hour in hours:
            slots += bisect_left(minutes, minute) * len(seconds)
            if minute in minutes:
                slots += bisect_right(seconds, second)
        return slots


# Rules with one expression ask the same question in the same second.
_cached_after = lru_cache(maxsize=4096)(CronExpression._after)


def _offset(moment: int, zone: ZoneInfo) -> int:
    return (datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()) // _SECOND


def _change_between(start: int, end: int, zone: ZoneInfo) -> int:
    """The first moment at which the zone's offset is no longer that of `start`."""
    before = _offset(start, zone)
    return start + bisect_left(range(start, end), True, key=lambda moment: _offset(moment, zone) != before)


@lru_cache(maxsize=16384)
def parse_cron(text: str) -> CronExpression:
    fields = _fields_of(text)
    named = dict(zip(reversed(_FIELDS), reversed(fields), strict=False))
    try:
        expression = CronExpression(fields)
    except CronSimError as error:
        raise InvalidInput(_explain_bad_field(str(error).removeprefix("Bad "), named, text)) from None
    for name, field in named.items():
        if "/" in field and any(int(step) > _FIELDS[name][0] for step in re.findall(r"/(\d+)", field)):
            raise InvalidInput(
                f'the step of "{field}" is longer than the {name} field, in which steps start anew; '
                'for such an interval use "every", as in "every: 90m"'
            )
    # Any day-of-week comes round, and so does any day-of-month that cronsim lets through; not so both.
    if "*" not in (fields[-1], fields[-3]) and expression._next_on_wall(0) is None:
        raise InvalidInput(_never(text))
    return expression


def _fields_of(text: str) -> list[str]:
    if len(text) > 1000:
        raise InvalidInput("a cron expression has at most 1000 characters")
    if (macro := text.strip().lower()).startswith("@"):
        if macro.startswith("@every"):
            raise InvalidInput('for an interval use the key "every", as in "every: 5m"')
        if macro not in _MACROS:
            raise InvalidInput(f'unknown cron macro "{macro}"{did_you_mean(macro, _MACROS)}')
        text = _MACROS[macro]
    text = _LONG_NAME.sub(lambda name: name[0][:3], text.upper().replace("?", "*"))
    fields = ",".join(part.strip() for part in text.split(",")).split()
    if len(fields) not in (5, 6):
        raise InvalidInput(
            "a cron expression has 5 fields (minute hour day-of-month month day-of-week), "
            f'or 6 with seconds first, as in "0 9 * * MON-FRI"; this one has {len(fields)}'
        )
    fields[-1] = re.sub(r"(?<!SUN)-SUN", "-7", fields[-1])
    return fields


def _explain_bad_field(name: str, named: dict[str, str], text: str) -> str:
    field = named[name]
    if name == "day-of-month" and field in ("30", "31", "30,31", "30-31"):
        return _never(text)
    return (
        f'"{field}" is not a valid {name} in "{text}"; use {_FIELDS[name][1]}, '
        "a list (1,5), a rising range (1-5), a step (*/5) or *"
    )


def _never(text: str) -> str:
    return f'"{text}" never comes: no such day falls in those months'


def _checked_cron(text: str) -> str:
    parse_cron(text)
    return text


CronText = Annotated[str, AfterValidator(_checked_cron)]
