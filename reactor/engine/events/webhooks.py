"""Takes a webhook delivery: authenticates it, reads it without its secrets, and hands it to the intake."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import structlog

from conditions.nodes import leaves
from reactor.engine.events.feed import RunningFeed
from reactor.engine.events.feeds import Feeds
from reactor.engine.events.intake import DeliveryReceipt, Intake
from reactor.engine.events.refusals import Refusals
from reactor.engine.live_rule import LiveRule
from reactor.store.reads import StoreReader
from reactor_core import clock
from reactor_core.credentials import ReadingRedactor
from reactor_core.environment import redactor_for
from reactor_core.errors import Failure, InvalidInput, ReactorError
from reactor_core.event import Reading
from sources.encoding import ENCODING_WARNING
from sources.webhook import Delivery, Webhook, WebhookSecrets, read_delivery, split_batch

log = structlog.get_logger()
_BATCH_CHUNK_SIZE = 100


class Unauthorised(ReactorError):
    """A request has no valid token or signature."""


class AddressTest(NamedTuple):
    """A request that only tests the address, and becomes no event."""

    challenge: str | None = None
    """What the sender wants to hear."""


class WebhookReceiver:
    """Brings requests to `/hooks/...`, and events of an embedding program, to the webhook rules."""

    def __init__(self, feeds: Feeds, reads: StoreReader, keys: WebhookSecrets) -> None:
        self._feeds = feeds
        self._keys = keys
        self._environment = feeds.context.services.environment
        self._limits = feeds.context.services.limits
        self._intake = Intake(feeds.context, reads)
        self.refusals = Refusals(feeds.context.problems)
        self._one_at_a_time = asyncio.Lock()

    def listeners(self, path: str) -> list[RunningFeed]:
        if feeds := self._feeds.by_address.get(_address(path)):
            return feeds
        address = _address(path)
        for feed in self._feeds.by_address.get(self._feeds.renamed_hooks.current_path(address), ()):
            reason = (
                f"it came to /hooks{address}, which was the hook until the rule was renamed. "
                f'Give the sender the new URL, or add "path: {address[1:]}" to the source.'
            )
            self.refusals.add(feed, reason, clock.now())
        raise self._feeds.absent_hooks.refusal(address)

    def awaits_rules(self, path: str) -> bool:
        """Whether a rule of the path has just left the served files."""
        return _address(path) in self._feeds.absent_hooks

    async def wait_for_rules(self, path: str) -> None:
        """Gives such a rule a moment to return."""
        await self._feeds.absent_hooks.wait(_address(path))

    def methods(self, path: str) -> Sequence[str]:
        """The HTTP methods that any rule on the path takes."""
        feeds = self.listeners(path)
        if len(feeds) == 1:
            return _webhook(feeds[0]).methods
        return list(dict.fromkeys(method for feed in feeds for method in _webhook(feed).methods))

    async def receive(
        self, path: str, delivery: Delivery
    ) -> DeliveryReceipt | list[DeliveryReceipt] | AddressTest:
        """A batch gives a list, with a receipt for each of its events."""
        if self._intake.is_slow:  # Many slow decisions at once would hold the event loop.
            async with self._one_at_a_time:
                await asyncio.sleep(0)
        if self.awaits_rules(path):
            await self.wait_for_rules(path)
        feeds, now = self.listeners(path), clock.now()
        auths, passed, passed_auths, encoding = [], [], [], None
        for feed in feeds:
            source = _webhook(feed)
            auths.append(source.auth)
            if self._accepts(feed, source, delivery):
                passed.append(feed)
                passed_auths.append(source.auth)
                encoding = encoding or source.encoding
        own_secrets = self._keys.take_used()
        if not passed:
            if any(auth.is_unsigned_test(delivery) for auth in auths):
                return AddressTest()
            raise self._unauthorised(feeds, delivery, now)
        try:
            reading = self._redact(read_delivery(delivery, auths, self._limits, encoding), own_secrets)
            batch = split_batch(reading) if delivery.is_batch else None
        except InvalidInput as error:
            self.count_refusal(passed, error)
            raise
        for feed in passed:
            self.refusals.accepted(feed)
            if ENCODING_WARNING in reading.meta:
                feed.note_encoding(reading, now)
        for auth in passed_auths:
            if (challenge := auth.challenge(reading)) is not None or auth.is_unsigned_test(delivery):
                return AddressTest(challenge)
        if batch is not None:
            answer = await self._take_batch(batch, passed)
            return await self.receive(path, delivery) if answer is None else answer
        only = None
        if delivery.headers.get("x-github-event") == "ping" and not (only := _asking_for_ping(passed)):
            log.info("webhook.ping", rule=passed[0].primary_rule.name)
            for feed in passed:
                feed.last_read = now
            return AddressTest()
        return await self._intake.take(reading, passed, only) or await self.receive(path, delivery)

    async def deliver(self, reading: Reading, feeds: list[RunningFeed]) -> DeliveryReceipt | None:
        """For an embedding program. None if the rules changed meanwhile: look up the feeds again."""
        return await self._intake.take(self._redact(reading, ()), feeds)

    def count_refusal(self, feeds: Iterable[RunningFeed], error: InvalidInput) -> None:
        for feed in feeds:
            self.refusals.add(feed, f"{error}.", clock.now())

    async def _take_batch(
        self, batch: list[Reading], feeds: list[RunningFeed]
    ) -> list[DeliveryReceipt] | None:
        receipts: list[DeliveryReceipt] = []
        for first in range(0, len(batch), _BATCH_CHUNK_SIZE):
            taken = await self._intake.take_all(batch[first : first + _BATCH_CHUNK_SIZE], feeds)
            if taken is None:
                return None
            receipts += taken
        return receipts

    def _redact(self, reading: Reading, own_secrets: tuple[bytes, ...]) -> Reading:
        redactor = self._environment.reading_redactor
        # A secret that is written in a rule counts on its path alone, or one rule could garble all hooks.
        if own_secrets and not (own := _redactor_of(own_secrets)).spellings <= redactor.spellings:
            reading = own.redact(reading)
        return redactor.redact(reading)

    def _accepts(self, feed: RunningFeed, source: Webhook, delivery: Delivery) -> bool:
        try:
            accepted = source.auth.accepts(delivery, self._keys, time.time())
        except Failure as unset_secret:
            feed.note_health(str(unset_secret))
            return False
        if feed.failures:
            feed.note_health(None)
        return accepted and delivery.method in source.methods

    def _unauthorised(self, feeds: list[RunningFeed], delivery: Delivery, now: float) -> Unauthorised:
        for feed in feeds:
            # A secret that is not set shows as a failing source.
            if not feed.failures and delivery.method in _webhook(feed).methods:
                self.refusals.add(feed, _webhook(feed).auth.why_refused(), now)
        return Unauthorised(
            "the token or signature is missing or wrong; unless the rule sets auth, "
            "send `Authorization: Bearer` with the token from `reactor token --webhook`"
        )


@lru_cache(maxsize=1024)
def _redactor_of(secrets: tuple[bytes, ...]) -> ReadingRedactor:
    # Headers are read as Latin-1.
    return redactor_for(
        each.decode(charset, "replace") for each in secrets for charset in ("utf-8", "latin-1")
    )


def _asking_for_ping(feeds: Iterable[RunningFeed]) -> set[LiveRule]:
    """The rules with a condition that names GitHub's `ping` event, or the `zen` that only it has."""
    return {
        live
        for feed in feeds
        for live in feed.rules.values()
        for leaf in leaves(live.matcher.conditions)
        if leaf.selector.path.text == "$.zen"
        or ("x-github-event" in leaf.selector.path.text.lower() and "ping" in leaf.written_value)
    }


@lru_cache(maxsize=64)
def _address(path: str) -> str:
    return f"/{path.strip('/')}"


def _webhook(feed: RunningFeed) -> Webhook:
    return feed.source  # type: ignore[return-value]
