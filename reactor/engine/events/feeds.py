"""Which rule listens to which source. Equal polls, and webhooks with one path and auth, share a feed."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from executor.errors import CRASHES
from reactor.engine.events.absent_hooks import AbsentHooks
from reactor.engine.events.decider import Subscribers
from reactor.engine.events.delivery_ids import DeliveryIds
from reactor.engine.events.feed import FeedContext, RunningFeed
from reactor.engine.events.managed_feed import ManagedFeed
from reactor.engine.events.renamed_hooks import RenamedHooks
from reactor.engine.events.run_followers import RunFollowers
from reactor.engine.live_rule import LiveRule, own_feed_key, shared_feed_key
from reactor.store.reads import StoreReader
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.event import Json

_READY_TIMEOUT = 30.0
_START_BATCH_SIZE = 40


class Feeds:
    """All running feeds. It starts a source when a rule needs it, and stops it when none does."""

    def __init__(self, context: FeedContext, tasks: TaskGroup) -> None:
        self.context = context
        self.of_rule: dict[str, RunningFeed] = {}
        self.by_address: defaultdict[str, list[RunningFeed]] = defaultdict(list)
        """Passive feeds by their `listen_address`, such as a hook's `/path`."""
        self._followers = RunFollowers(context, self.of_rule, tasks)
        self.run_changed, self.run_undone = self._followers.run_changed, self._followers.run_undone
        self.rename_ended_runs = self._followers.rename
        self.absent_hooks = AbsentHooks(context.services.limits.absent_run_time)
        self.renamed_hooks = RenamedHooks(context.state_store)
        self._tasks = tasks
        journal = context.journal
        self._delivery_ids = DeliveryIds(journal, StoreReader(journal.connection), context.services.limits)
        self._feeds: dict[str, RunningFeed] = {}
        self._to_start: dict[RunningFeed, None] = {}
        self._joining: defaultdict[RunningFeed, list[LiveRule]] = defaultdict(list)
        self._sources: set[asyncio.Task[None]] = set()
        """Plain tasks, since each in a task group would take 2 KiB more."""
        self._subscribed: set[LiveRule] = set()
        self._started = False
        self._open_batches = 0

    def __iter__(self) -> Iterator[RunningFeed]:
        return iter(self._feeds.values())

    def attach(self, live: LiveRule, *, paused: bool) -> None:
        """Takes a new rule, a new version of one, or a change of its pause, and starts its source."""
        key, feed = feed_key(live), self.of_rule.get(live.name)
        if feed and (feed.key != key or feed.primary_rule.settings_id != live.settings_id):
            self.detach(live.name, forget=feed.key != key)
        feed = self._feeds.get(key) or self._open(key, live)
        earlier = feed.rules.get(live.name)
        was_subscribed = earlier is not None and self._unsubscribe(feed, earlier)
        feed.rules[live.name], self.of_rule[live.name] = live, feed
        source = live.definition.rule.source
        if feed.primary_rule.name == live.name:
            feed.primary_rule = live
        if not source.is_passive and not source.shared:
            feed.paused = paused
        elif paused:
            self._stop_if_unused(feed)
            return
        feed.subscribers.index.add(live, live.matcher)
        self._subscribed.add(live)
        if source.is_passive or was_subscribed:
            return
        if feed.scope is None:
            self._to_start[feed] = None
        else:
            self._joining[feed].append(live)
        if self._started and not self._open_batches:
            self._tasks.start_soon(self._start_pending)

    def detach(self, name: str, *, forget: bool) -> None:
        """Takes a rule off its feed. With `forget`, the last rule to leave also drops the saved state."""
        if (feed := self.of_rule.pop(name, None)) is None:
            return
        self._unsubscribe(feed, feed.rules.pop(name))
        self._stop_if_unused(feed)
        if feed.rules:
            if feed.primary_rule.name == name:
                feed.primary_rule = next(iter(feed.rules.values()))
            return
        del self._feeds[feed.key]
        self._followers.remove(feed)
        if (address := feed.source.listen_address(name)) is not None:
            self.by_address[address].remove(feed)
            if not self.by_address[address]:
                del self.by_address[address]
        if forget:
            self.context.state_store.discard(Namespace.SOURCE, feed.key)

    def disable(self, live: LiveRule) -> None:
        """Stops a rule's source. What happens until it is enabled is not made up for."""
        self.detach(live.name, forget=False)
        key, state_store = feed_key(live), self.context.state_store
        state: Mapping[str, Json] = state_store.owners(Namespace.SOURCE).get(key, {})
        if key not in self._feeds and not live.definition.rule.source.keeps_state_when_disabled(state):
            state_store.discard(Namespace.SOURCE, key)

    async def start(self) -> None:
        """Starts the sources of the rules that were attached so far."""
        self._started = True
        self._followers.start()
        self._tasks.start_soon(self._end_sources_when_cancelled)
        await self._start_pending()

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[None]:
        """The sources that are attached in the block start together. It ends when they are watching."""
        self._open_batches += 1
        try:
            yield
        except BaseException:
            if self._started:
                self._tasks.start_soon(self._start_pending)
            raise
        finally:
            self._open_batches -= 1
        if self._started:
            await self._start_pending()

    async def _start_pending(self) -> None:
        preparing = []
        while self._joining:
            self._tasks.start_soon(self._send_first_reading, *self._joining.popitem())
        while self._to_start:
            task, ready = self._to_start.popitem()[0].start()
            self._sources.add(task)
            task.add_done_callback(self._sources.discard)
            if ready:
                preparing.append(ready)
            if len(self._to_start) % _START_BATCH_SIZE == 0:
                await anyio.lowlevel.checkpoint()
        if preparing:
            await asyncio.wait(preparing, timeout=_READY_TIMEOUT)

    async def _end_sources_when_cancelled(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            self._started = False
            self._to_start.clear()
            self.stop()
            if self._sources:
                with anyio.CancelScope(shield=True):
                    await asyncio.wait(self._sources)

    def stop(self) -> None:
        for feed in self._feeds.values():
            feed.stop()

    async def _send_first_reading(self, feed: RunningFeed, rules: list[LiveRule]) -> None:
        """Rules that join a shared poll get their first reading at once, and the others no extra one."""
        if (due := feed.due) is None or feed.failures:
            return
        with suppress(*CRASHES):  # The poll itself will report it.
            reading = await feed.probe()
            if feed.due == due:
                feed.note_format(reading, clock.now())
                subscribers = Subscribers(feed.key)
                for live in filter(self._subscribed.__contains__, rules):
                    subscribers.index.add(live, live.matcher)
                self.context.decider.process(reading, feed.channel, [subscribers], clock.now())

    def _open(self, key: str, live: LiveRule) -> RunningFeed:
        if live.definition.rule.source.managed:
            feed: RunningFeed = ManagedFeed(key, live, self.context, self._delivery_ids, self._tasks)
        else:
            feed = RunningFeed(key, live, self.context)
        self._feeds[key] = feed
        self._followers.add(feed)
        if (address := feed.source.listen_address(live.name)) is not None:
            self.by_address[address].append(feed)
        return feed

    def _unsubscribe(self, feed: RunningFeed, live: LiveRule) -> bool:
        """False if the rule was not subscribed."""
        if live not in self._subscribed:
            return False
        self._subscribed.remove(live)
        feed.subscribers.index.remove(live)
        return True

    def _stop_if_unused(self, feed: RunningFeed) -> None:
        if not any(live in self._subscribed for live in feed.rules.values()):
            self._to_start.pop(feed, None)
            feed.stop()


def feed_key(live: LiveRule) -> str:
    """Equal for rules that share a feed. It is stored with events, delivery ids and the source's state."""
    return shared_feed_key(live.settings_id) if live.shares_feed else own_feed_key(live.plan.folder_name)
