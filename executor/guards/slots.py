"""The daemon's run slots, shared fairly between rules."""

from collections import OrderedDict
from typing import Generic

from executor.guards.queue import Lane, RuleQueue, T

_KEPT_FREE = 8  # One slot in this many is only for rules with nothing running.


class Slots(Generic[T]):
    """Rules take turns, and one that has nothing running goes first."""

    def __init__(self, runs: int, agents: int) -> None:
        self._runs, self._agents = runs, agents
        self._taken: set[T] = set()
        self._taken_by_agents: set[T] = set()
        self._turns: dict[tuple[bool, bool], OrderedDict[RuleQueue[T], None]] = {
            (busy, agent): OrderedDict() for busy in (False, True) for agent in (True, False)
        }

    def request(self, queue: RuleQueue[T]) -> None:
        if queue.ready and queue.policy:
            self._turns[queue.running > 0, queue.policy.runs_agent][queue] = None

    def mark_ready(self, queue: RuleQueue[T], lane: Lane[T]) -> None:
        """Has the lane's first entry judged again when it is the rule's turn."""
        if lane.waiting:
            queue.ready[lane] = None
            self.request(queue)

    def mark_all_ready(self, queue: RuleQueue[T]) -> None:
        for lane in queue.lanes.values():
            self.mark_ready(queue, lane)

    def has_room(self, *, busy: bool, agent: bool) -> bool:
        """`busy` is for a rule that has a run under way."""
        if self._runs - len(self._taken) <= (self._runs // _KEPT_FREE if busy else 0):
            return False
        return not agent or len(self._taken_by_agents) < self._agents

    def next_queue(self) -> RuleQueue[T] | None:
        for (busy, agent), turns in self._turns.items():
            if not turns or not self.has_room(busy=busy, agent=agent):
                continue
            while turns:
                queue = turns.popitem(last=False)[0]
                # A queue whose state has changed since also stands in the turn that fits it now.
                if (
                    queue.ready
                    and queue.policy
                    and (queue.running > 0, queue.policy.runs_agent) == (busy, agent)
                ):
                    return queue
        return None

    def take(self, queue: RuleQueue[T], entry: T, *, agent: bool) -> None:
        queue.running += 1
        self._taken.add(entry)
        if agent:
            self._taken_by_agents.add(entry)

    def release(self, queue: RuleQueue[T], entry: T) -> None:
        if entry in self._taken:
            queue.running -= 1
            self._taken.remove(entry)
            self._taken_by_agents.discard(entry)
            self.request(queue)
