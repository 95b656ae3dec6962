"""Tells subscribers what changed, once it is on disk and so can be read back."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from reactor.engine.events.feed import RunningFeed
from reactor.engine.runs.run import Run
from reactor.store.journal import Journal
from reactor_core.event import Json

Notice = dict[str, Json]
_BACKLOG = 1000


class Subscription:
    def __init__(self) -> None:
        self._notices: list[Notice] = []
        self._arrived = asyncio.Event()

    def push(self, notices: list[Notice]) -> None:
        self._notices += notices
        if len(self._notices) > _BACKLOG:
            self._notices = [{"type": "resync"}]
        self._arrived.set()

    async def take(self) -> list[Notice]:
        """All that came since the last call. A reader that fell behind gets `resync`."""
        await self._arrived.wait()
        self._arrived.clear()
        notices, self._notices = self._notices, []
        return notices


class UpdateBus:
    def __init__(self, journal: Journal) -> None:
        self.closed = False
        self._journal = journal
        self._subscriptions: set[Subscription] = set()
        self._unwritten: list[Notice] = []
        self._being_written: list[Notice] = []
        journal.before_commit.append(self._seal)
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

    def post(self, notice: Notice) -> None:
        if self._subscriptions:
            self._unwritten.append(notice)
            self._journal.touch()

    def run_changed(self, run: Run, is_new: bool) -> None:
        if self._subscriptions:
            notice = {"id": run.id, "rule": run.rule, "status": run.status.value, "attempts": run.attempts}
            self.post({"type": "run" if is_new else "step", **notice})

    def rule_changed(self, name: str) -> None:
        self.post({"type": "rule", "rule": name})

    def health_changed(self, feed: RunningFeed) -> None:
        if feed.failures <= 1:
            self.post({"type": "source", "rule": feed.primary_rule.name, "ok": not feed.failures})

    def _seal(self) -> None:
        self._being_written += self._unwritten
        self._unwritten.clear()

    def _publish(self) -> None:
        if self._being_written:
            for subscription in self._subscriptions:
                subscription.push(self._being_written)
            self._being_written.clear()
