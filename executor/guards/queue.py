"""One rule's unfinished matches: which are active in each lane, which wait, and when cooldown ends."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from executor.guards.outage import Outage, RequestedWaits
from executor.guards.policy import Policy, QueueEntry
from reactor_core.timers import Timer

T = TypeVar("T", bound=QueueEntry)


@dataclass(slots=True, eq=False)
class Lane(Generic[T]):
    """The matches of one rule that have the same `key`."""

    key: str
    waiting: OrderedDict[T, None] = field(default_factory=OrderedDict)
    manual: OrderedDict[T, None] | None = None
    """The waiting entries that a person asked for."""
    active: set[T] = field(default_factory=set)
    """The entries that have started and not ended. Overlap is judged against them."""
    awaiting_approval: set[T] = field(default_factory=set)
    newest: dict[str, T] = field(default_factory=dict)
    """For each entity, the waiting entry that a newer one would supersede."""
    timer: Timer | None = None

    def join(self, entry: T, *, first: bool) -> None:
        self.waiting[entry] = None
        if first:
            # An active entry that waits for its next attempt stays in front, since nothing can pass it.
            for ahead in (entry, *(each for each in self.active if each in self.waiting)):
                self.waiting.move_to_end(ahead, last=False)
        if entry.manual:
            self.manual = self.manual or OrderedDict()
            self.manual[entry] = None
            self.manual.move_to_end(entry, last=not first)
        if entry.can_be_superseded:
            self.newest[entry.entity] = entry

    def first(self, *, paused: bool) -> T | None:
        """The next entry to start. In a pause that is a person's run, or a retry that is ahead of one."""
        entry = next(iter(self.waiting), None)
        if not paused or (self.manual and entry in self.active):
            return entry
        return next(iter(self.manual or ()), None)

    def leave(self, entry: T) -> None:
        self.waiting.pop(entry, None)
        if self.manual:
            self.manual.pop(entry, None)
        if self.newest.get(entry.entity) is entry:
            del self.newest[entry.entity]

    @property
    def idle(self) -> bool:
        return not (self.waiting or self.active or self.awaiting_approval)


@dataclass(slots=True, eq=False)
class RuleQueue(Generic[T]):
    """All that the dispatcher knows of one rule."""

    policy: Policy | None = None
    """None while the rule is not served: its entries keep their places."""
    paused: bool = False
    lanes: dict[str, Lane[T]] = field(default_factory=dict)
    ready: OrderedDict[Lane[T], None] = field(default_factory=OrderedDict)
    """The lanes whose first entry may be able to start."""
    gathering: dict[str, T] = field(default_factory=dict)
    cooldowns: OrderedDict[str, float] = field(default_factory=OrderedDict)
    """Each lane's last start, oldest first, while its cooldown lasts."""
    entries: dict[T, None] = field(default_factory=dict)
    size: int = 0
    running: int = 0
    outage: Outage | None = None
    requested_waits: RequestedWaits | None = None

    def lane(self, key: str) -> Lane[T]:
        if key not in self.lanes:
            self.lanes[key] = Lane(key)
        return self.lanes[key]

    def shift(self, seconds: float) -> None:
        """Moves the times of its waits with a jump of the clock."""
        for entry in self.entries:
            entry.clock_shift += seconds
            entry.due = entry.due and entry.due + seconds
        for lane in self.cooldowns:
            self.cooldowns[lane] += seconds
        if self.outage:
            self.outage.until += seconds
        if self.requested_waits:
            self.requested_waits.shift(seconds)

    def gathering_for(self, lane: str, entity: str) -> T | None:
        guards = self.policy and self.policy.guards
        if not (guards and (guards.debounce or guards.batch)):
            return None
        return self.gathering.get(entity if guards.debounce else lane)

    def unapproved(self, lane: str, entity: str) -> list[T]:
        """The matches of one entity that ask the owner whether to start, or will once they have gathered."""
        entries = list(self.lanes[lane].awaiting_approval) if lane in self.lanes else []
        if self.policy and self.policy.needs_approval and (begun := self.gathering_for(lane, entity)):
            entries.append(begun)
        return [entry for entry in self._of_entity(entries, lane, entity) if not entry.has_started]

    def of_match(self, lane: str, entity: str) -> list[T]:
        """The unfinished entries that the match of one entity has caused."""
        held = self.lanes.get(lane)
        entries = [*{*held.active, *held.waiting, *held.awaiting_approval}] if held else []
        if begun := self.gathering_for(lane, entity):
            entries.append(begun)
        return self._of_entity(entries, lane, entity)

    def _of_entity(self, entries: list[T], lane: str, entity: str) -> list[T]:
        may_mix_files = entity != lane and self.policy and self.policy.guards.batch
        return [
            entry
            for entry in entries
            if entry.entity == entity
            and not (may_mix_files and entry.gathered > 1)
            and not (entry.clearing or entry.manual)
        ]

    def add_failure(self, entry: T, retry_after: float | None, now: float) -> None:
        """Counts a transient failure, and the wait that the target has asked for."""
        if retry_after:
            self.requested_waits = self.requested_waits or RequestedWaits()
            self.requested_waits.add(entry.lane, retry_after, now)
        self.outage = self.outage or Outage(entry)
        self.outage.add_failure(entry, self.policy.retry_delay if self.policy else 0, now)

    def cooldown_ends(self, lane: str, now: float) -> float | None:
        started = self.cooldowns.get(lane)
        if started is None or self.policy is None or not self.policy.guards.cooldown:
            return None
        until = started + self.policy.guards.cooldown
        return until if until > now else None
