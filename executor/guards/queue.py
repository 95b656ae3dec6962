"""One rule's line of matches: who holds each lane, who waits, and when cooldown ends."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from executor.guards.policy import Policy, QueueEntry
from reactor_core.timers import Timer

T = TypeVar("T", bound=QueueEntry)


@dataclass(slots=True, eq=False)
class Lane(Generic[T]):
    key: str
    waiting: OrderedDict[T, None] = field(default_factory=OrderedDict)
    by_hand: OrderedDict[T, None] | None = None
    """Those of the waiting that a person asked for."""
    holders: set[T] = field(default_factory=set)
    asking: int = 0
    newest: dict[str, T] = field(default_factory=dict)
    """For each entity, the waiting ticket that a newer one would supersede."""
    timer: Timer | None = None

    def join(self, ticket: T, *, first: bool) -> None:
        self.waiting[ticket] = None
        if first:
            # A holder that waits for its next attempt stays in front, since nothing can pass it.
            for ahead in (ticket, *(holder for holder in self.holders if holder in self.waiting)):
                self.waiting.move_to_end(ahead, last=False)
        if ticket.manual:
            self.by_hand = self.by_hand or OrderedDict()
            self.by_hand[ticket] = None
            self.by_hand.move_to_end(ticket, last=not first)
        if yields(ticket):
            self.newest[ticket.entity] = ticket

    def first(self, *, paused: bool) -> T | None:
        """In a pause only a person's run may start, and a retry that stands in its way."""
        ticket = next(iter(self.waiting), None)
        if not paused or (self.by_hand and ticket in self.holders):
            return ticket
        return next(iter(self.by_hand or ()), None)

    def leave(self, ticket: T) -> None:
        self.waiting.pop(ticket, None)
        if self.by_hand:
            self.by_hand.pop(ticket, None)
        if self.newest.get(ticket.entity) is ticket:
            del self.newest[ticket.entity]

    @property
    def idle(self) -> bool:
        return not (self.waiting or self.holders or self.asking)


def yields(ticket: QueueEntry) -> bool:
    """Whether the ticket takes part in superseding."""
    return not (ticket.insists or ticket.clearing or ticket.resumes)


@dataclass(slots=True, eq=False)
class RuleQueue(Generic[T]):
    policy: Policy | None = None
    """None while the rule is not served: its tickets keep their places."""
    paused: bool = False
    lanes: dict[str, Lane[T]] = field(default_factory=dict)
    ready: OrderedDict[Lane[T], None] = field(default_factory=OrderedDict)
    """Lanes whose first ticket is worth another look."""
    gathering: dict[str, T] = field(default_factory=dict)
    starts: OrderedDict[str, float] = field(default_factory=OrderedDict)
    """Each lane's last start, oldest first, while its cooldown lasts."""
    tickets: dict[T, None] = field(default_factory=dict)
    size: int = 0
    running: int = 0

    def lane(self, key: str) -> Lane[T]:
        if key not in self.lanes:
            self.lanes[key] = Lane(key)
        return self.lanes[key]

    def cools_until(self, lane: str, now: float) -> float | None:
        started = self.starts.get(lane)
        if started is None or self.policy is None or not self.policy.guards.cooldown:
            return None
        until = started + self.policy.guards.cooldown
        return until if until > now else None
