"""Counts the deliveries that a hook refuses, and tells the owner of them.

Anyone who reaches the port can cause a refusal. So nothing of the request is kept, the counts are written
only every few seconds, and a problem that has ended begins again only after a pause that grows.
"""

import asyncio
from dataclasses import asdict, dataclass
from typing import Self

from reactor.engine.events.feed import RunningFeed
from reactor.engine.problems import ProblemKind, Problems
from reactor_core import clock

_KEY = "refusals"
_WRITE_INTERVAL = 5.0
_FIRST_PAUSE = 3600.0
_LONGEST_PAUSE = 86400.0


@dataclass(slots=True)
class RefusalCount:
    """What is stored of a feed's refusals. The names of the fields are stored."""

    count: int = 0
    last: float = 0
    reason: str = ""
    """That of the last one."""
    reported: float = 0
    """When a problem last began."""
    pause: float = 0
    """How long after that no other begins."""

    @classmethod
    def of(cls, feed: RunningFeed) -> Self:
        return cls(**feed.state.get(_KEY, {}))


@dataclass(slots=True)
class _Pending:
    reason: str = ""
    last: float = 0
    unwritten: int = 0
    unreported: int = 0


class Refusals:
    """The refusals that are not yet stored or reported, with one small record for each feed."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._pending: dict[RunningFeed, _Pending] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, feed: RunningFeed, reason: str, now: float) -> None:
        pending = self._pending.setdefault(feed, _Pending())
        pending.reason, pending.last = reason, now
        pending.unwritten += 1
        pending.unreported += 1
        if self._timer is None:
            self._flush(now)

    def accepted(self, feed: RunningFeed) -> None:
        """A sender got in, which ends the problem. The count stays."""
        self._problems.resolve(ProblemKind.REFUSED_DELIVERY, rule=feed.primary_rule.name)
        if pending := self._pending.get(feed):
            pending.unreported = 0

    def count_of(self, feed: RunningFeed) -> RefusalCount:
        """With those that are not yet stored."""
        count = RefusalCount.of(feed)
        if (pending := self._pending.get(feed)) and pending.unwritten:
            count.count += pending.unwritten
            count.last, count.reason = pending.last, feed.services.environment.redact(pending.reason)
        return count

    def _flush(self, now: float) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._pending:
            self._timer = asyncio.get_running_loop().call_later(
                _WRITE_INTERVAL, lambda: self._flush(clock.now())
            )
        for feed, pending in list(self._pending.items()):
            if feed.rules:
                self._write(feed, pending, now)
            if not (feed.rules and pending.unreported):
                del self._pending[feed]

    def _write(self, feed: RunningFeed, pending: _Pending, now: float) -> None:
        stored, rule = self.count_of(feed), feed.primary_rule.name
        is_open = self._problems.has(ProblemKind.REFUSED_DELIVERY, rule=rule)
        since_report = now - stored.reported
        begins = pending.unreported > 0 and not is_open and not 0 <= since_report < stored.pause
        if begins:
            was_calm = since_report > 2 * _LONGEST_PAUSE
            stored.pause = _FIRST_PAUSE if was_calm else min(2 * stored.pause, _LONGEST_PAUSE)
            stored.reported = now
        if begins or pending.unwritten:
            feed.remember(_KEY, asdict(stored))
            pending.unwritten = 0
        if begins or (is_open and pending.unreported):
            count = self._problems.count(ProblemKind.REFUSED_DELIVERY, rule=rule) + pending.unreported
            which = "a delivery" if count == 1 else f"{count:,} deliveries; the last"
            text = f"/hooks{feed.channel} refused {which}: {pending.reason}"
            self._problems.report(
                ProblemKind.REFUSED_DELIVERY, text, now, rule=rule, count=pending.unreported
            )
            pending.unreported = 0
