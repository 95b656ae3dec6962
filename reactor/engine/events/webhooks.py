"""Takes a webhook delivery: authenticates it, drops a repeat, and answers only once it is on disk."""

import asyncio
import time
from typing import NamedTuple

from reactor.engine.events.delivery_ids import DeliveryIds, delivery_digest
from reactor.engine.events.feed import RunningFeed
from reactor.engine.events.feeds import Feeds
from reactor.engine.events.matches import Undo
from reactor.engine.tasks import BatchLoader
from reactor.store.reads import StoreReader
from reactor.store.records import event_id
from reactor_core.errors import Failure, NotFound, ReactorError
from reactor_core.event import Reading
from sources.webhook import Delivery, Webhook, WebhookSecrets, read_delivery

_SLOW_DECISION = 0.002


class Unauthorised(ReactorError):
    """A request has no valid token or signature."""


class DeliveryReceipt(NamedTuple):
    """What the sender of a webhook is told."""

    event_id: str = ""
    runs: list[str] | None = None
    """None for a repeated delivery."""
    challenge: str | None = None
    """The answer to a request that only tests the address."""


class WebhookReceiver:
    """Brings requests to `/hooks/...`, and events of an embedding program, to the webhook rules."""

    def __init__(self, feeds: Feeds, reads: StoreReader, keys: WebhookSecrets) -> None:
        self._feeds = feeds
        self._keys = keys
        self._journal = feeds.context.journal
        self._decider = feeds.context.decider
        self._limits = limits = feeds.context.services.limits
        self._delivery_ids = DeliveryIds(self._journal, reads, limits)
        self._known: BatchLoader[bytes, int] = BatchLoader(self._delivery_ids.find)
        self._in_progress: dict[tuple[str, str], asyncio.Event] = {}
        self._slow = False
        """Deciding took long, so deliveries take turns: many at once would hold the event loop."""
        self._one_at_a_time = asyncio.Lock()

    def listeners(self, path: str) -> list[RunningFeed]:
        if feeds := self._feeds.by_address.get(f"/{path.strip('/')}"):
            return feeds
        raise NotFound("no enabled rule has this webhook path; `reactor list` shows the rules")

    async def receive(self, path: str, delivery: Delivery) -> DeliveryReceipt:
        if self._slow:
            async with self._one_at_a_time:
                await asyncio.sleep(0)
        feeds, now = self.listeners(path), time.time()
        auths = [_webhook(feed).auth for feed in feeds]
        passed = [feed for feed in feeds if self._accepts(feed, delivery, now)]
        if not passed:
            raise Unauthorised(
                "the token or signature is missing or wrong; unless the rule sets auth, "
                "send `Authorization: Bearer` with the token from `reactor token --webhook`"
            )
        reading = read_delivery(delivery, auths, self._limits)
        for feed in passed:
            if (challenge := _webhook(feed).auth.challenge(reading)) is not None:
                return DeliveryReceipt(challenge=challenge)
        return await self.deliver(reading, passed) or await self.receive(path, delivery)

    async def deliver(self, reading: Reading, feeds: list[RunningFeed]) -> DeliveryReceipt | None:
        """None if the rules changed meanwhile, so that the feeds must be looked up again."""
        if reading.delivery_id is None:
            return await self._accept(reading, feeds)
        # One at a time for each id, so that the second finds the first on disk.
        key = (feeds[0].channel, reading.delivery_id)
        while earlier := self._in_progress.get(key):
            await earlier.wait()
        self._in_progress[key] = asyncio.Event()
        try:
            return await self._accept_once(reading, reading.delivery_id, feeds)
        finally:
            self._in_progress.pop(key).set()

    async def _accept(
        self, reading: Reading, feeds: list[RunningFeed], digests: tuple[bytes, ...] = ()
    ) -> DeliveryReceipt:
        journal, now = self._journal, time.time()
        journal.require_writable()
        undo: Undo = []
        processed = self._decider.process(
            reading, feeds[0].channel, [feed.subscribers for feed in feeds], now, undo
        )
        self._slow = time.time() - now > _SLOW_DECISION
        for feed in feeds:
            feed.last_read = now
        for digest in digests:
            self._delivery_ids.add(digest, processed.number, now)

        def undo_all() -> None:
            for step in reversed(undo):
                step()
            for digest in digests:
                self._delivery_ids.remove(digest)

        await journal.stored_or_undone(undo_all)
        return DeliveryReceipt(processed.event.id, [run.id for run in processed.runs])

    async def _accept_once(
        self, reading: Reading, delivery_id: str, feeds: list[RunningFeed]
    ) -> DeliveryReceipt | None:
        """Ids count within one auth, so a stranger cannot use one up."""
        fresh, first = {}, None
        for feed in feeds:
            digest = delivery_digest(feed.key, delivery_id)
            if (known := await self._known.get(digest)) is None:
                fresh[digest] = feed
            first = first or known
        if not fresh:
            return DeliveryReceipt(event_id(first or 0))
        if not all(feed.rules for feed in feeds):
            return None
        return await self._accept(reading, list(fresh.values()), tuple(fresh))

    def _accepts(self, feed: RunningFeed, delivery: Delivery, now: float) -> bool:
        try:
            accepted = _webhook(feed).auth.accepts(delivery, self._keys, now)
        except Failure as unset_secret:
            feed.note_health(str(unset_secret))
            return False
        if feed.failures:
            feed.note_health(None)
        return accepted


def _webhook(feed: RunningFeed) -> Webhook:
    return feed.source  # type: ignore[return-value]
