"""Stores delivered readings as events. It drops repeats, and returns only once the events are on disk."""

import asyncio
import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from reactor.engine.events.decider import ProcessedReading, Subscribers
from reactor.engine.events.delivery_ids import EARLIER_FEEDS, DeliveryIds, delivery_digest
from reactor.engine.events.feed import FeedContext, RunningFeed
from reactor.engine.events.matches import Undo
from reactor.engine.events.redelivery import RuleEdits
from reactor.engine.live_rule import LiveRule
from reactor.engine.tasks import BatchLoader
from reactor.store.reads import StoreReader
from reactor.store.records import DeliveryRecord, event_id
from reactor_core import clock
from reactor_core.event import Reading

_SLOW_DECISION = 0.002

_Known = dict[bytes, DeliveryRecord | None]


class DeliveryReceipt(NamedTuple):
    """What the sender of an event is told."""

    event_id: str
    runs: list[str] | None = None
    """None for a repeated delivery."""


class Intake:
    """Takes readings for passive feeds. Each method gives None if a feed has lost its rules meanwhile."""

    def __init__(self, context: FeedContext, reads: StoreReader) -> None:
        self.is_slow = False
        """The last decision took long."""
        self._journal = context.journal
        self._decider = context.decider
        self._delivery_ids = DeliveryIds(self._journal, reads, context.services.limits)
        self._known: BatchLoader[bytes, DeliveryRecord] = BatchLoader(self._delivery_ids.find)
        self._edits = RuleEdits(self._decider)
        self._in_progress: dict[bytes, asyncio.Event] = {}

    async def take(
        self, reading: Reading, feeds: list[RunningFeed], only: Collection[LiveRule] | None = None
    ) -> DeliveryReceipt | None:
        """With `only`, no other rule sees the reading."""
        if reading.delivery_id is not None:
            receipts = await self.take_all((reading,), feeds, only)
            return receipts[0] if receipts else None
        undo: Undo = []
        audiences = [feed.subscribers if only is None else _subset(feed, only) for feed in feeds]
        processed = self._process(reading, feeds, audiences, undo)
        await self._stored(undo)
        return DeliveryReceipt(processed.event.id, [run.id for run in processed.runs])

    async def take_all(
        self, readings: Sequence[Reading], feeds: list[RunningFeed], only: Collection[LiveRule] | None = None
    ) -> list[DeliveryReceipt] | None:
        """Takes readings that have ids, in their order and in one commit."""
        # Ids count within one auth, so a stranger cannot use one up.
        digests = [[delivery_digest(feed.key, each.delivery_id or "") for feed in feeds] for each in readings]
        known: _Known = {digest: None for of_reading in digests for digest in of_reading}
        # One request at a time for each id, so that the second finds the first on disk.
        while busy := self._in_progress.keys() & known.keys():
            await self._in_progress[busy.pop()].wait()
        done = asyncio.Event()
        self._in_progress.update(dict.fromkeys(known, done))
        try:
            if len(known) == 1:
                known[digests[0][0]] = await self._known.get(digests[0][0])
            else:
                known.update(await self._delivery_ids.find(list(known)))
            for feed in feeds:
                if feed.rules and EARLIER_FEEDS in feed.state:
                    await self._find_inherited(feed, readings, known)
            for feed in feeds:
                if not feed.rules:
                    return None
                self._edits.record(feed)
            undo: Undo = []
            try:
                return [
                    self._take_once(reading, zip(feeds, of_reading, strict=True), known, only, undo)
                    for reading, of_reading in zip(readings, digests, strict=True)
                ]
            finally:  # Also if a later one is refused, since the sender's next try must find the earlier.
                if undo:
                    await self._stored(undo)
        finally:
            for digest in known:
                del self._in_progress[digest]
            done.set()

    async def _find_inherited(self, feed: RunningFeed, readings: Sequence[Reading], known: _Known) -> None:
        ids = (each.delivery_id or "" for each in readings)
        by_digest = {delivery_digest(feed.key, each): each for each in ids}
        unknown = {digest: each for digest, each in by_digest.items() if not known[digest]}
        known.update(await self._delivery_ids.find_inherited(feed.state[EARLIER_FEEDS], unknown))

    def _take_once(
        self,
        reading: Reading,
        digests: Iterable[tuple[RunningFeed, bytes]],
        known: _Known,
        only: Collection[LiveRule] | None,
        undo: Undo,
    ) -> DeliveryReceipt:
        reached, audiences, first = {}, [], 0
        for feed, digest in digests:
            rules = only
            if earlier := known[digest]:
                first = first or earlier.event
                edited = self._edits.edited_since(feed, earlier)
                if not (rules := [live for live in edited if only is None or live in only]):
                    continue
            reached[feed] = digest
            audiences.append(feed.subscribers if rules is None else _subset(feed, rules))
        if not reached:
            return DeliveryReceipt(event_id(first))
        number, event, runs = self._process(reading, list(reached), audiences, undo)
        for feed, digest in reached.items():
            started = {run.rule for run in runs if run.rule in feed.rules}
            if earlier := known[digest]:
                started.update(earlier.started or ())
            known[digest] = DeliveryRecord(number, earlier.time if earlier else event.time, started)
            self._delivery_ids.put(digest, known[digest])
            undo.append(partial(self._delivery_ids.put, digest, earlier))
        return DeliveryReceipt(event.id, [run.id for run in runs])

    def _process(
        self, reading: Reading, feeds: list[RunningFeed], audiences: list[Subscribers], undo: Undo
    ) -> ProcessedReading:
        self._journal.require_writable()
        now, began = clock.now(), time.monotonic()
        processed = self._decider.process(reading, feeds[0].channel, audiences, now, undo)
        self.is_slow = time.monotonic() - began > _SLOW_DECISION
        for feed in feeds:
            feed.last_read = now
        return processed

    def _stored(self, undo: Undo) -> asyncio.Future[None]:
        def undo_all() -> None:
            for step in reversed(undo):
                step()

        return self._journal.stored_or_undone(undo_all)


def _subset(feed: RunningFeed, rules: Iterable[LiveRule]) -> Subscribers:
    subscribers = Subscribers(feed.key)
    for live in rules:
        if live in feed.subscribers.index:
            subscribers.index.add(live, live.matcher)
    return subscribers
