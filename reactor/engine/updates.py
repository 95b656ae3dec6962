"""Tells subscribers what changed, once it is on disk and so can be read back."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from typing_extensions import TypedDict

from executor.guards.policy import Stage
from reactor.engine.events.feed import RunningFeed
from reactor.engine.runs.run import Run
from reactor.store.journal import Journal
from reactor.store.records import Status

_MAX_BACKLOG = 1000


class RunUpdate(TypedDict):
    """`run` means that a run is new or has a new status. `step` means any other change of it."""

    type: Literal["run", "step"]
    id: str
    rule: str
    status: Status
    attempts: int
    retrying: bool
    """It waits to be tried again after a transient failure."""


class OutputUpdate(TypedDict):
    """A command of the run is at work. Only a reader that asks for `output` gets it, twice a second."""

    type: Literal["output"]
    id: str


class RuleUpdate(TypedDict):
    """A rule was added, changed, paused, resumed or removed."""

    type: Literal["rule"]
    rule: str


class SourceUpdate(TypedDict):
    """The source of a rule began to fail, or recovered."""

    type: Literal["source"]
    rule: str
    ok: bool


class NeedsUpdate(TypedDict):
    """A problem began or ended, or runs were dismissed. `rule` is null if it is not about one rule."""

    type: Literal["needs"]
    rule: str | None


class StreamUpdate(TypedDict):
    """News of the stream itself: it is `ready`, the reader must `resync`, or the daemon is `stopping`."""

    type: Literal["ready", "resync", "stopping"]


Update = RunUpdate | OutputUpdate | RuleUpdate | SourceUpdate | NeedsUpdate | StreamUpdate


class Subscription:
    """The updates that one reader has not taken yet."""

    def __init__(self) -> None:
        self._updates: list[Update] = []
        self._arrived = asyncio.Event()

    def push(self, updates: list[Update]) -> None:
        self._updates += updates
        if len(self._updates) > _MAX_BACKLOG:
            self._updates = [{"type": "resync"}]
        self._arrived.set()

    async def next_batch(self) -> list[Update]:
        """Waits for updates, and returns all since the last call. A reader that fell behind gets `resync`."""
        await self._arrived.wait()
        self._arrived.clear()
        updates, self._updates = self._updates, []
        return updates


class UpdateBus:
    """Observes runs, rules and sources. It sends their updates to all subscriptions after the commit."""

    def __init__(self, journal: Journal) -> None:
        self.closed = False
        self._journal = journal
        self._subscriptions: set[Subscription] = set()
        self._unwritten: list[Update] = []
        self._being_written: list[Update] = []
        journal.before_commit.append(self._begin_commit)
        journal.after_commit.append(self._publish)

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        self._subscriptions.add(subscription := Subscription())
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def close(self) -> None:
        self.closed = True
        for subscription in self._subscriptions:
            subscription.push([{"type": "stopping"}])

    def _post(self, update: Update) -> None:
        if self._subscriptions:
            self._unwritten.append(update)
            self._journal.request_commit()

    def run_changed(self, run: Run, is_new: bool) -> None:
        if self._subscriptions:
            update: RunUpdate = {
                "type": "run" if is_new else "step",
                "id": run.id,
                "rule": run.rule,
                "status": run.status,
                "attempts": run.attempts,
                "retrying": run.stage is Stage.BACKOFF,
            }
            self._post(update)

    def rule_changed(self, name: str) -> None:
        self._post({"type": "rule", "rule": name})

    def needs_changed(self, rule: str) -> None:
        self._post({"type": "needs", "rule": rule or None})

    def resync(self) -> None:
        """Wakes every reader, for example so that one whose key has ended is turned away."""
        self._post({"type": "resync"})

    def health_changed(self, feed: RunningFeed) -> None:
        if feed.failures <= 1:
            self._post({"type": "source", "rule": feed.primary_rule.name, "ok": not feed.failures})

    def _begin_commit(self) -> None:
        self._being_written += self._unwritten
        self._unwritten.clear()

    def _publish(self) -> None:
        if self._being_written:
            for subscription in self._subscriptions:
                subscription.push(self._being_written)
            self._being_written.clear()
