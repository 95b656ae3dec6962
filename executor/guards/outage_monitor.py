"""Begins, reports and ends the outages of rules' targets. It is a private part of the `Dispatcher`."""

from collections.abc import Mapping
from typing import Generic

from executor.guards.delays import Delay
from executor.guards.listener import Listener
from executor.guards.queue import RuleQueue, T
from executor.guards.slots import Slots

_MIN_REPORTED_WAIT = 60


class OutageMonitor(Generic[T]):
    """Learns from the ends of attempts whether a rule's target is down."""

    def __init__(self, queues: Mapping[str, RuleQueue[T]], slots: Slots[T], listener: Listener[T]) -> None:
        self._queues = queues
        self._slots = slots
        self._listener = listener

    def note_failure(self, entry: T, retry_after: float | None, now: float) -> None:
        """A running entry has failed as transient. It still has to be retried, or to end."""
        queue = self._queues[entry.rule]
        queue.add_failure(entry, retry_after, now)
        self._slots.mark_ready(queue, queue.lane(entry.lane))  # To report it, if others are now held back.

    def note_answer(self, entry: T, now: float) -> None:
        """A running entry has succeeded, or failed for another cause. It still has to end."""
        queue = self._queues[entry.rule]
        if not (outage := queue.outage):
            return
        if entry.lane in outage.lanes or not any(lane in queue.lanes for lane in outage.lanes):
            self.end(entry.rule, now)
        elif not outage.others_work:
            # The lanes that failed may have the same target, so one of them tries at once.
            outage.others_work, outage.until = True, now
            self._slots.mark_all_ready(queue)

    def report(self, queue: RuleQueue[T], entry: T, delay: Delay, now: float) -> None:
        """A retry that waits alone, or a short wait that the target has asked for, is nothing to report."""
        outage = queue.outage
        if (
            not outage
            or outage.reported == outage.failures
            or (entry.has_started and len(queue.entries) == 1)
        ):
            return
        if outage.slowed or delay.until - now >= _MIN_REPORTED_WAIT:
            outage.reported = outage.failures
            self._listener.on_outage(entry.rule, delay.why, now)

    def end(self, rule: str, now: float) -> None:
        queue = self._queues[rule]
        outage, queue.outage = queue.outage, None
        if outage and (outage.slowed or outage.reported):
            self._slots.mark_all_ready(queue)
            self._listener.on_outage(rule, None, now)
