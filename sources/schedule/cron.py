"""The `cron` source: a repeating schedule, or one moment."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, model_validator

from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading
from sources.base import Feed, SilenceReason, Source, SourceAccess
from sources.schedule.expression import DAY
from sources.schedule.scheduled import Scheduled
from sources.schedule.timetable import Once, Timetable

_MAX_LATENESS = 30
"""Seconds by which a running daemon may be late for a slot. More than that is downtime."""


class CatchUp(StrEnum):
    """What to do about times that passed while the daemon was down: fire for the latest, or for none."""

    LATEST = "latest"
    NONE = "none"


def _checked_time(text: str) -> str:
    text = text.strip().upper()
    try:
        year = datetime.fromisoformat(text).year
    except ValueError:
        raise InvalidInput(
            f'"{text}" is not a date and time; write it like 2030-06-01T09:00:00+02:00 or 2030-06-01 09:00'
        ) from None
    if not 1970 < year < 9999:
        raise InvalidInput(f"the year {year} is out of range")
    return text


def _max_setback(timetable: Timetable) -> float:
    """How far the clock may go back while the schedule waits for the slot after its last: two intervals."""
    return min(max(2 * DAY / timetable.most_per_day(), 60), DAY)


class Cron(Scheduled):
    """Fires on a cron expression, at an interval, or once."""

    kind: Literal["cron"] = "cron"
    at: Annotated[str, AfterValidator(_checked_time)] | None = None
    catch_up: CatchUp = CatchUp.LATEST

    managed = False
    is_schedule = True
    uses_folder = False
    fires_after_pause = True
    usual_meta: ClassVar = {"missed": 0}

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if (self.cron, self.at, self.every).count(None) != 2:
            raise InvalidInput('a cron source needs exactly one of "cron", "at" and "every"')
        return self

    def timetable(self, anchor: float, zone: ZoneInfo) -> Timetable:
        if self.at is None:
            return super().timetable(anchor, zone)
        moment = datetime.fromisoformat(self.at)
        return Once(moment.replace(tzinfo=moment.tzinfo or self._zone(zone)).timestamp())

    async def run(self, feed: Feed) -> None:
        if self.at is not None and "done" in feed.state:  # also if the daemon's zone has changed since
            return
        started = await feed.sleep_until(0)
        is_new = "anchor" not in feed.state
        anchor = feed.state.get("anchor", round(started, 3))
        timetable = self.timetable(anchor, feed.timezone)
        if is_new:
            feed.remember("anchor", anchor)
            self._settle_past_time(feed, timetable, anchor)
        done = feed.state.get("done", anchor)
        now = started
        while True:
            if done > now and done - now > _max_setback(timetable):
                feed.remember("done", done := now)
            if (slot := timetable.after(done)) is None:
                return
            if (now := await feed.sleep_until(slot)) < slot:
                started = min(started, now)  # The clock has jumped.
                continue
            if (is_new or slot > started) and now - slot <= _MAX_LATENESS:
                feed.emit(self._reading(slot))
                done = slot
            else:
                done = self._catch_up(feed, *timetable.passed(slot, now))
            feed.remember("done", done)

    def _settle_past_time(self, feed: Feed, timetable: Timetable, now: float) -> None:
        """An old rule file in a new home must not act on a date long gone; "right now" still counts."""
        if isinstance(timetable, Once) and timetable.slot <= now:
            if now - timetable.slot <= _MAX_LATENESS:
                feed.emit(self._reading(timetable.slot))
            else:
                feed.missed(1, timetable.slot)
            feed.remember("done", timetable.slot)

    def _catch_up(self, feed: Feed, count: int, latest: float) -> float:
        if self.catch_up is CatchUp.LATEST:
            feed.emit(self._reading(latest, missed=count - 1))
        else:
            feed.missed(count, latest)
        return latest

    def _reading(self, slot: float, missed: int = 0) -> Reading:
        return Reading({"scheduled_at": rfc3339(slot)}, {"missed": missed}, recurs=self.at is None)

    async def probe(self, feed: Feed) -> Reading:
        return self._reading(int(clock.now()))

    def describe(self) -> str:
        if self.at is not None:
            return f"the time is {self.at}{self._zone_words()}"
        return f"the schedule comes due, {self._schedule_words()}"

    def why_silent(self, rule: str, site: str) -> SilenceReason:
        return SilenceReason(
            "Its source has had no event yet. Its time has passed.", "give it a time that lies ahead"
        )

    def watched(self) -> Json:
        return [self.kind, self.cron, self.every, self.at, self.timezone]

    def keeps_state_when_disabled(self, state: Mapping[str, Json]) -> bool:
        return self.at is not None and "done" in state

    def reads_same_as(self, other: Source) -> bool:
        return False  # Its pace is all that a schedule has.

    def one_off_time(self, zone: ZoneInfo) -> float | None:
        return None if self.at is None else self.next_time(0, zone, anchor=0)

    def tick(self, slot: float) -> Reading:
        return self._reading(slot)

    def drops_if_conversation_closed(self) -> bool:
        return self.catch_up is CatchUp.NONE

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess()
