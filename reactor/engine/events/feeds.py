"""Which rule listens to which source. Equal polls, and webhooks with one path and auth, share a feed."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from executor.errors import CRASHES
from executor.guards.policy import Reason
from reactor.engine.events.decider import Audience
from reactor.engine.events.feed import FeedContext, RunningFeed
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.run import Run
from reactor.store.state import Namespace
from reactor_core.event import Reading
from sources.run import RunFinished

_PASSIVE = ("webhook", "run")
_PATIENCE = 30.0
_STARTS_A_TURN = 40


class Feeds:
    def __init__(self, context: FeedContext, tasks: TaskGroup) -> None:
        self.context = context
        self.of_rule: dict[str, RunningFeed] = {}
        self.on_channel: defaultdict[str, list[RunningFeed]] = defaultdict(list)
        """Webhook feeds by `/path`, and feeds of finished runs by the rule that they follow."""
        self._tasks = tasks
        self._feeds: dict[str, RunningFeed] = {}
        self._to_start: dict[RunningFeed, None] = {}
        self._newcomers: defaultdict[RunningFeed, list[LiveRule]] = defaultdict(list)
        self._listening: set[LiveRule] = set()
        self._started = False
        self._batches = 0

    def __iter__(self) -> Iterator[RunningFeed]:
        return iter(self._feeds.values())

    def attach(self, live: LiveRule, *, paused: bool) -> None:
        """Takes a new rule, a new version of one, or a change of its pause, and starts its source."""
        key, feed = feed_key(live), self.of_rule.get(live.name)
        if feed and (feed.key != key or feed.primary_rule.source_id != live.source_id):
            self.detach(live.name, forget=True)
        feed = self._feeds.get(key) or self._open(key, live)
        earlier = feed.members.get(live.name)
        heard = earlier is not None and self._deafen(feed, earlier)
        feed.members[live.name], self.of_rule[live.name] = live, feed
        source = live.definition.rule.source
        if feed.primary_rule.name == live.name:
            feed.primary_rule = live
        if source.kind not in _PASSIVE and not source.shared:
            feed.paused = paused
        elif paused:
            self._stop_if_unheard(feed)
            return
        feed.audience.index.add(live, live.matcher)
        self._listening.add(live)
        if source.kind in _PASSIVE or heard:
            return
        if feed.scope is None:
            self._to_start[feed] = None
        else:
            self._newcomers[feed].append(live)
        if self._started and not self._batches:
            self._tasks.start_soon(self._start_pending)

    def detach(self, name: str, *, forget: bool) -> None:
        if (feed := self.of_rule.pop(name, None)) is None:
            return
        self._deafen(feed, feed.members.pop(name))
        self._stop_if_unheard(feed)
        if feed.members:
            if feed.primary_rule.name == name:
                feed.primary_rule = next(iter(feed.members.values()))
            return
        del self._feeds[feed.key]
        if (address := _address(feed.primary_rule)) is not None:
            self.on_channel[address].remove(feed)
            if not self.on_channel[address]:
                del self.on_channel[address]
        if forget or feed.primary_rule.definition.rule.source.shared:
            self.context.state_store.discard(Namespace.SOURCE, feed.key)

    async def start(self) -> None:
        """Starts the sources of the rules that were attached so far."""
        self._started = True
        await self._start_pending()

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[None]:
        """The sources that are attached in the block start together. It ends when they are watching."""
        self._batches += 1
        try:
            yield
        except BaseException:
            if self._started:
                self._tasks.start_soon(self._start_pending)
            raise
        finally:
            self._batches -= 1
        if self._started:
            await self._start_pending()

    async def _start_pending(self) -> None:
        preparing = []
        while self._newcomers:
            self._tasks.start_soon(self._greet, *self._newcomers.popitem())
        while self._to_start:
            feed = self._to_start.popitem()[0]
            if prepared := feed.prepare():
                preparing.append(prepared)
            assert feed.scope is not None
            self._tasks.start_soon(feed.supervise, feed.scope, name="source")
            if len(self._to_start) % _STARTS_A_TURN == 0:
                await anyio.lowlevel.checkpoint()
        with anyio.move_on_after(_PATIENCE):
            for prepared in preparing:
                await prepared.wait()

    def stop(self) -> None:
        for feed in self._feeds.values():
            feed.stop()

    def follow(self, run: Run, is_new: bool) -> None:
        """Makes a finished run an event for the rules that follow its rule."""
        followers = self.on_channel.get(run.rule)
        if not followers or not is_new or run.finished is None or run.clearing or run.reason == Reason.LOOP:
            return
        payload = {
            "id": run.id,
            "rule": run.rule,
            "status": run.status.value,
            "reason": run.reason,
            "failure": run.failure,
            "summary": run.summary,
            "message": run.message,
            "tokens": run.tokens,
        }
        for feed in followers:
            source = feed.primary_rule.definition.rule.source
            if isinstance(source, RunFinished) and run.status in source.status:
                feed.last_read = now = time.time()
                self.context.decider.take(
                    Reading(payload, depth=run.depth + 1), feed.channel, [feed.audience], now
                )

    async def _greet(self, feed: RunningFeed, newcomers: list[LiveRule]) -> None:
        """Rules that join a shared poll get their first reading at once, and the others no extra one."""
        if (due := feed.due) is None or feed.failures:
            return
        with suppress(*CRASHES):  # The poll itself will report it.
            reading = await feed.primary_rule.definition.rule.source.probe(feed)
            if feed.due == due:
                audience = Audience(feed.key)
                for live in filter(self._listening.__contains__, newcomers):
                    audience.index.add(live, live.matcher)
                self.context.decider.take(reading, feed.channel, [audience], time.time())

    def _open(self, key: str, live: LiveRule) -> RunningFeed:
        feed = self._feeds[key] = RunningFeed(key, live, self.context)
        if (address := _address(live)) is not None:
            self.on_channel[address].append(feed)
        return feed

    def _deafen(self, feed: RunningFeed, live: LiveRule) -> bool:
        if live not in self._listening:
            return False
        self._listening.remove(live)
        feed.audience.index.remove(live)
        return True

    def _stop_if_unheard(self, feed: RunningFeed) -> None:
        if not any(member in self._listening for member in feed.members.values()):
            self._to_start.pop(feed, None)
            feed.stop()


def feed_key(live: LiveRule) -> str:
    source = live.definition.rule.source
    if source.kind in _PASSIVE or (source.shared and not live.plan.confined):
        return f"<{live.source_id}>"
    return f"[{live.name}]"


def _address(live: LiveRule) -> str | None:
    source = live.definition.rule.source
    if isinstance(source, RunFinished):
        return source.rule
    return live.channel if source.kind == "webhook" else None
