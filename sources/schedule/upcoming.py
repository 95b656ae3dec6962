"""The next times of a cron expression, for a person or a model to look over."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from reactor_core import clock
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import zone_name
from sources.schedule.expression import parse_cron


@dataclass(frozen=True, slots=True)
class Upcoming:
    """A cron expression in words, and its next times after `start`."""

    words: str
    start: datetime
    times: list[datetime]

    def as_json(self) -> dict[str, Json]:
        return {
            "words": self.words,
            "time_zone": str(self.start.tzinfo),
            "now": self.start.isoformat(timespec="seconds"),
            "times": [each.isoformat() for each in self.times],
        }


def upcoming(cron: str, zone: ZoneInfo | str, start: str | None, count: int) -> Upcoming:
    """A `start` without an offset is read in the zone."""
    zone = ZoneInfo(zone_name(zone)) if isinstance(zone, str) else zone
    expression, times = parse_cron(cron), list[datetime]()
    try:
        first = clock.now() if start is None else _moment(start, zone)
        slot: float | None = first
        while len(times) < count and slot is not None and (slot := expression.after(slot, zone)) is not None:
            times.append(datetime.fromtimestamp(slot, zone))
    except (ValueError, OverflowError):
        raise InvalidInput(
            f'cannot count from "{start}"; write a time like 2030-06-01T09:00:00+02:00'
        ) from None
    return Upcoming(expression.words(), datetime.fromtimestamp(first, zone), times)


def _moment(text: str, zone: ZoneInfo) -> float:
    moment = datetime.fromisoformat(text.strip().upper())
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
