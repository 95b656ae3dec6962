"""Counts the unfinished matches, and says when no more may wait."""

from typing import Generic

from executor.guards.queue import RuleQueue, T
from reactor_core.limits import Limits

_DAEMON_BACKLOGS = 5  # All rules together may keep this many times one rule's backlog.


class Backlog(Generic[T]):
    """The number and the bytes of the entries of all queues."""

    def __init__(self, limits: Limits) -> None:
        self.size = 0
        self._count = 0
        self._limits = limits

    def add(self, queue: RuleQueue[T], entry: T) -> None:
        queue.entries[entry] = None
        queue.size += entry.size
        self.size += entry.size
        self._count += 1

    def grow(self, queue: RuleQueue[T], entry: T, growth: int) -> None:
        entry.size += growth
        queue.size += growth
        self.size += growth

    def remove(self, queue: RuleQueue[T], entry: T) -> None:
        del queue.entries[entry]
        queue.size -= entry.size
        self.size -= entry.size
        self._count -= 1

    def problem(self, queue: RuleQueue[T]) -> str | None:
        runs, size = self._limits.waiting_runs, self._limits.waiting_size
        if len(queue.entries) >= runs or self._count >= _DAEMON_BACKLOGS * runs:
            return f"too many runs wait (limits.waiting_runs is {runs:,} a rule, five times that in all)"
        if queue.size >= size or self.size >= _DAEMON_BACKLOGS * size:
            return f"the waiting events are too large (limits.waiting_size is {size:,} bytes a rule)"
        return None
