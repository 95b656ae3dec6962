"""What `http-poll` and `command` have in common: read at once, then on a schedule, one read at a time."""

from collections.abc import Awaitable, Callable
from typing import Self

import anyio
import anyio.to_thread
from pydantic import model_validator

from reactor_core import clock
from reactor_core.errors import InvalidInput
from reactor_core.event import Reading
from sources.base import Feed
from sources.schedule.scheduled import Scheduled

_MAX_SIZE_ON_LOOP = 64 * 1024


class Poll(Scheduled):
    """A source that reads something on a schedule. Rules with equal keys share the reads."""

    managed = False
    shared = True

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.cron is not None and self.every is not None:
            raise InvalidInput('give "every" or "cron", not both')
        return self

    async def _poll(self, feed: Feed, read: Callable[[], Awaitable[Reading]]) -> None:
        anchor = clock.now()
        timetable = self.timetable(anchor, feed.timezone)
        slot: float | None = anchor
        while slot is not None:
            if slot > clock.now() and (now := await feed.sleep_until(slot)) < slot:
                slot = timetable.after(now)  # The clock has jumped.
                continue
            feed.emit(await read())
            await feed.stored()
            now = clock.now()
            # Slots that passed during a slow read are dropped. The margin covers a timer that rang early.
            slot = timetable.after(slot if 0 < slot - now < 1 else now)


async def off_loop_if_large(size: int, work: Callable[[], Reading]) -> Reading:
    return work() if size <= _MAX_SIZE_ON_LOOP else await anyio.to_thread.run_sync(work)
