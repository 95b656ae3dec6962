"""The keys that say when the cron source or a poll is due."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from reactor_core.clock import format_duration
from reactor_core.errors import InvalidInput
from reactor_core.fields import Duration, Zone
from sources.base import Source
from sources.schedule.expression import CronText, parse_cron
from sources.schedule.timetable import AtInterval, ByCron, Timetable


def _long_enough(seconds: float) -> float:
    if seconds < 0.01:
        raise InvalidInput("an interval must be at least 10ms")
    return seconds


class Scheduled(Source):
    """A source that is due by a cron expression or at an interval."""

    cron: CronText | None = None
    every: Annotated[Duration, AfterValidator(_long_enough)] | None = None
    timezone: Zone | None = None

    def timetable(self, anchor: float, zone: ZoneInfo) -> Timetable:
        """An interval counts from `anchor`; `zone` serves where the source names none."""
        if self.cron is not None:
            return ByCron(parse_cron(self.cron), self._zone(zone))
        return AtInterval(anchor, self._interval())

    def next_time(self, after: float, zone: ZoneInfo, *, anchor: float) -> float | None:
        return self.timetable(anchor, zone).after(after)

    def most_per_day(self, zone: ZoneInfo) -> int | None:
        return self.timetable(0, zone).most_per_day()

    def _interval(self) -> float:
        return self.every or 60

    def _zone(self, default: ZoneInfo) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else default

    def _schedule_words(self) -> str:
        if self.cron is None:
            return f"every {format_duration(self._interval())}"
        return parse_cron(self.cron).words() + self._zone_words()

    def _zone_words(self) -> str:
        return f" ({self.timezone})" if self.timezone else ""
