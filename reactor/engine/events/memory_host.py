"""The daemon's `MemoryHost`: it reads held events back from the store, and knows when a source has read."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from traceback import format_exc

import structlog

from conditions.index import RuleIndex
from conditions.matcher import EventPlace
from reactor.engine.events.feeds import Feeds
from reactor.engine.live_rule import LiveRule
from reactor.engine.problems import ProblemKind
from reactor.engine.timekeeper import Timekeeper
from reactor.store.reads import StoreReader
from reactor_core import clock
from reactor_core.errors import StorageError
from reactor_core.event import Event

log = structlog.get_logger()
_ARRIVAL_TIME = 1.0  # For the deliveries and changes that have waited for the daemon.
_MAX_READ_TIME = 300.0  # A source that crashes, or that must wait for its server, gives no reading.
_MAX_BATCH_SIZE = 2 * 1024 * 1024
_MAX_BATCH_EVENTS = 100

_Callback = Callable[[Event | None, float], None]


class DaemonMemoryHost:
    """Serves `Memories` in a daemon. `pinned` counts the users of each event that must not be pruned."""

    def __init__(
        self, feeds: Feeds, reads: StoreReader, timekeeper: Timekeeper, pinned: Counter[int]
    ) -> None:
        self.held_size = 0
        self._feeds = feeds
        self._reads = reads
        self._timekeeper = timekeeper
        self._pinned = pinned
        self._wanted: deque[tuple[EventPlace, _Callback]] = deque()
        self._has_work = asyncio.Event()

    def index_of(self, live: LiveRule) -> RuleIndex[LiveRule] | None:
        feed = self._feeds.of_rule.get(live.name)
        return feed.subscribers.index if feed and live in feed.subscribers.index else None

    def is_catching_up(self, live: LiveRule, now: float) -> bool:
        returned = self._timekeeper.returned_at()
        if now < returned + _ARRIVAL_TIME:
            return True
        feed = self._feeds.of_rule.get(live.name)
        if feed is None or (feed.last_read or 0) >= returned or (feed.due or 0) > now:
            return False
        polls = feed.source.next_time(now, feed.timezone, anchor=now) is not None
        return polls and now < returned + _MAX_READ_TIME

    def pin(self, event: EventPlace) -> None:
        self._pinned[event.number] += 1
        self.held_size += event.size

    def unpin(self, event: EventPlace) -> None:
        self.held_size -= event.size
        if (users := self._pinned.pop(event.number)) > 1:
            self._pinned[event.number] = users - 1

    def load(self, event: EventPlace, callback: _Callback) -> None:
        self._wanted.append((event, callback))
        self._has_work.set()

    def report_drop(self, live: LiveRule, why: str, now: float) -> None:
        self._feeds.context.problems.report(ProblemKind.DROPPED, why, now, rule=live.name, cause="memory")

    async def run(self) -> None:
        """Loads a few events at a time, so that thousands of waits may end together."""
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            while batch := self._next_batch():
                await self._feeds.context.journal.stored()
                events = await self._read([place.number for place, _ in batch])
                for place, callback in batch:
                    try:
                        callback(events.get(place.number), clock.now())
                    except Exception:
                        log.error("timer.failed", exception=format_exc())

    def _next_batch(self) -> list[tuple[EventPlace, _Callback]]:
        batch: list[tuple[EventPlace, _Callback]] = []
        size = 0
        while self._wanted and size < _MAX_BATCH_SIZE and len(batch) < _MAX_BATCH_EVENTS:
            batch.append(self._wanted.popleft())
            size += batch[-1][0].size
        return batch

    async def _read(self, numbers: list[int]) -> dict[int, Event]:
        try:
            return {record.number: record.event for record in await self._reads.events(numbers)}
        except StorageError:
            if len(numbers) == 1:
                return {}
        # One damaged event must not take the others with it.
        return {number: event for each in numbers for number, event in (await self._read([each])).items()}
