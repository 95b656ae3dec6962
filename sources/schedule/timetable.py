"""The times at which a scheduled source is due: by cron, at an interval, or once."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from math import ceil
from zoneinfo import ZoneInfo

from sources.schedule.expression import DAY, CronExpression


class Timetable(ABC):
    """A series of due times. Each is called a slot, and is in seconds since the epoch."""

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
    """The slots of a cron expression in a time zone."""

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
    """Slots that lie a whole number of intervals from `anchor`."""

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
    """A single slot."""

    slot: float

    def after(self, moment: float) -> float | None:
        return self.slot if moment < self.slot else None

    def passed(self, slot: float, now: float) -> tuple[int, float]:
        return 1, self.slot

    def most_per_day(self) -> int:
        return 1
