"""The times at which a scheduled source is due: by cron, at an interval, or once."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from math import ceil
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from reactor_core.duration import Duration, format_duration
from reactor_core.errors import InvalidInput
from sources.base import Source
from sources.schedule import DAY, CronExpression, CronText, Zone, parse_cron


class Timetable(ABC):
    @abstractmethod
    def after(self, moment: float) -> float | None:
        """The first slot later than `moment`."""

    @abstractmethod
    def passed(self, slot: float, now: float) -> tuple[int, float]:
        """How many slots lie from `slot` up to `now`, both included, and the latest of them."""

    @abstractmethod
    def most_per_day(self) -> int: ...


@dataclass(frozen=True, slots=True)
class ByCron(Timetable):
    expression: CronExpression
    zone: ZoneInfo

    def after(self, moment: float) -> float | None:
        return self.expression.after(moment, self.zone)

    def passed(self, slot: float, now: float) -> tuple[int, float]:
        later = self.expression.count(slot, now, self.zone)
        seconds = range(int(slot), int(now) if later else 0)
        latest = slot + bisect_right(seconds, now, key=lambda moment: self.after(moment) or float("inf"))
        return later + 1, latest

    def most_per_day(self) -> int:
        return self.expression.most_per_day(self.zone)


@dataclass(frozen=True, slots=True)
class AtInterval(Timetable):
    anchor: float
    interval: float

    def after(self, moment: float) -> float:
        return self._slot(self._index(moment) + 1)

    def passed(self, slot: float, now: float) -> tuple[int, float]:
        return self._index(now) - self._index(slot) + 1, self._slot(self._index(now))

    def most_per_day(self) -> int:
        return ceil(DAY / self.interval)

    def _slot(self, index: int) -> float:
        return self.anchor + index * self.interval

    def _index(self, moment: float) -> int:
        # Division can land a hair to either side of a slot, so the slot itself decides.
        nearest = round((moment - self.anchor) / self.interval)
        return nearest if self._slot(nearest) <= moment else nearest - 1


@dataclass(frozen=True, slots=True)
class Once(Timetable):
    slot: float

    def after(self, moment: float) -> float | None:
        return self.slot if moment < self.slot else None

    def passed(self, slot: float, now: float) -> tuple[int, float]:
        return 1, self.slot

    def most_per_day(self) -> int:
        return 1


def _long_enough(seconds: float) -> float:
    if seconds < 0.01:
        raise InvalidInput("an interval must be at least 10ms")
    return seconds


class Scheduled(Source):
    """The keys that the cron source and the polls have in common."""

    cron: CronText | None = None
    every: Annotated[Duration, AfterValidator(_long_enough)] | None = None
    timezone: Zone | None = None

    def timetable(self, anchor: float, zone: ZoneInfo) -> Timetable:
        """An interval counts from `anchor`; `zone` serves where the source names none."""
        if self.cron is not None:
            return ByCron(parse_cron(self.cron), self._zone(zone))
        return AtInterval(anchor, self._interval())

    def next_times(self, after: float, zone: ZoneInfo, count: int) -> list[float]:
        timetable = self.timetable(after, zone)
        times: list[float] = []
        while len(times) < count and (slot := timetable.after(times[-1] if times else after)) is not None:
            times.append(slot)
        return times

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
