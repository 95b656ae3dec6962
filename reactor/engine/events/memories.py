"""What the rules' conditions remember: its limits, its timers, and the events that `for` holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from conditions.index import RuleIndex
from conditions.index.remembering import TrackedRule
from conditions.matcher import Decision, EventPlace, Memory
from reactor.engine.events.matches import StoredEvent, Undo
from reactor.engine.live_rule import LiveRule
from reactor.store.state import Namespace, StateMap, StateStore
from reactor_core.event import Event
from reactor_core.limits import Limits
from reactor_core.timers import Timer, TimerQueue

_MAX_EVENT_IN_MEMORY = 1024
_CATCH_UP_INTERVAL = 1.0


class MemoryHost(Protocol):
    """What only a daemon has: a store, sources and an owner. A simulation does without."""

    def index_of(self, live: LiveRule) -> RuleIndex[LiveRule] | None:
        """The index through which the rule gets its events."""

    def is_catching_up(self, live: LiveRule, now: float) -> bool:
        """Whether the daemon has been away, and the rule's source has not yet told it what is new."""

    def pin(self, event: EventPlace) -> None:
        """Keeps an event in the store until `unpin`."""

    def unpin(self, event: EventPlace) -> None: ...

    def load(self, event: EventPlace, callback: Callable[[Event | None, float], None]) -> None:
        """Calls back later, with the event if it is still stored, and the time."""

    def report_drop(self, live: LiveRule, why: str, now: float) -> None: ...


@dataclass(slots=True)
class _HeldEvents:
    """The stored events that one rule holds, by entity and oldest first."""

    places: dict[str, EventPlace] = field(default_factory=dict)
    size: int = 0


class _Tracking(NamedTuple):
    """A rule that its index may leave out of an event."""

    live: LiveRule
    rule_index: RuleIndex[LiveRule]
    rule: TrackedRule


def event_number(event_id: str) -> int:
    return int(event_id.rpartition("-")[2])


class Memories:
    """Keeps each rule's memory of each entity, and calls `on_wake` with the decision when a wait ends."""

    def __init__(
        self,
        state_store: StateStore,
        timer_queue: TimerQueue,
        limits: Limits,
        on_wake: Callable[[LiveRule, str, Decision, float], None],
    ) -> None:
        self.host: MemoryHost | None = None
        self._state_store = state_store
        self._timer_queue = timer_queue
        self._limits = limits
        self._on_wake = on_wake
        self._held: dict[LiveRule, _HeldEvents] = {}
        self._tracking: dict[str, _Tracking] = {}

    def of(self, live: LiveRule) -> StateMap:
        """What the rule's conditions remember of each entity. An edit of the source empties it."""
        return self._state_store.state_map(Namespace.MEMORY, live.name, live.source_id)

    def remember(
        self, live: LiveRule, entity: str, memory: Memory | None, stored: StoredEvent, undo: Undo | None
    ) -> None:
        """Keeps what an event has changed, and forgets other entities if that takes too much room."""
        if memory is not (before := self.of(live).get(entity)):
            if undo is not None:
                undo.append(partial(self._set, live, entity, before))
            self._keep(live, entity, memory, stored)
        if tracking := self._tracking.get(live.name):
            tracking.rule.took_in(entity, stored.event)

    def last_decided(self, live: LiveRule) -> tuple[str, Memory | None] | None:
        """The id of the rule's last event, and its memory just before, even if the rule was not asked."""
        tracking = self._tracking.get(live.name)
        if tracking and tracking.live is live and (last := tracking.rule.last_event()):
            (event, entity), known = last, live.last_decided
            if known is None or (known[0] != event and event_number(known[0]) < event_number(event)):
                live.last_decided = event, self.of(live).get(entity)
        return live.last_decided

    def _keep(self, live: LiveRule, entity: str, memory: Memory | None, stored: StoredEvent) -> None:
        if self.host and stored.size > _MAX_EVENT_IN_MEMORY:
            place = EventPlace(stored.number, stored.size)
            memory = live.matcher.with_event_stored(memory, stored.event, place)
        self._set(live, entity, memory)
        while excess := self._excess(live, entity):
            self._set(live, excess[0], None)
            if self.host:
                why = f"the rule forgot its least recently seen keys, at limits.{excess[1]}; raise that limit"
                self.host.report_drop(live, why, stored.event.time)

    def arm(self, live: LiveRule, now: float) -> None:
        """Sets the timers of a rule that goes live, and tells its index what it remembers."""
        if not live.matcher.stateful:
            self._state_store.discard(Namespace.MEMORY, live.name)
            return
        memories = self.of(live)
        for entity, memory in memories.items():
            self._set_timer(live, entity, memory)
        if not live.matcher.keyed:
            self._set(live, "", live.matcher.begin(now, memories.get("")).memory)
        if self.host and (index := self.host.index_of(live)) and (tracked := index.track(live, memories)):
            self._tracking[live.name] = _Tracking(live, index, tracked)

    def disarm(self, live: LiveRule) -> None:
        if tracking := self._tracking.get(live.name):
            self.last_decided(live)
            self._mark_seen(live)
            tracking.rule_index.untrack(tracking.live)
            del self._tracking[live.name]
        for entity in list(live.timers):
            self._set_timer(live, entity, None)

    def restart_waits(self, live: LiveRule, now: float) -> None:
        """Starts `for` and `silence` afresh, for a rule that has had no events while it was not active."""
        for entity, memory in list(self.of(live).items()):
            self._set(live, entity, live.matcher.restart(memory, now))

    def shift(self, live: LiveRule, seconds: float) -> None:
        """Moves the remembered times with a jump of the clock."""
        if not live.matcher.stateful:
            return
        self.last_decided(live)
        memories = self.of(live)
        for entity, memory in list(memories.items()):
            if (moved := live.matcher.shift(memory, seconds)) is not memory:
                memories.put(entity, moved)
                if entity in live.timers:
                    self._set_timer(live, entity, moved)

    def _excess(self, live: LiveRule, newest: str) -> tuple[str, str] | None:
        """The entity to forget, and the limit that asks for it."""
        memories, held, limits = self.of(live), self._held.get(live), self._limits
        too_many = len(memories) > limits.keys
        if too_many or (memories.size > limits.state_size and self.host):  # A simulation holds its events.
            self._mark_seen(live)
            oldest, limit = next(iter(memories)), "keys" if too_many else "state_size"
        elif held and held.size > limits.waiting_size:
            oldest, limit = next(iter(held.places)), "waiting_size"
        else:
            return None
        return None if oldest == newest else (oldest, limit)

    def _mark_seen(self, live: LiveRule) -> None:
        """An entity counts as seen also in the events that the index left the rule out of."""
        if tracking := self._tracking.get(live.name):
            memories = self.of(live)
            for entity in tracking.rule.entities_seen():
                memories.use(entity)

    def _set(self, live: LiveRule, entity: str, memory: Memory | None) -> None:
        memories = self.of(live)
        if memory is memories.get(entity):
            return
        if tracking := self._tracking.get(live.name):
            self.last_decided(live)
            tracking.rule.memory_changed(entity, memory)
        if memory is None:
            memories.remove(entity)
        else:
            memories.put(entity, memory)
        self._set_timer(live, entity, memory)

    def _set_timer(self, live: LiveRule, entity: str, memory: Memory | None) -> None:
        """An event is pinned for as long as a timer needs it."""
        if timer := live.timers.pop(entity, None):
            self._timer_queue.cancel(timer)
            self._release(live, entity)
        if (due := live.matcher.wake_at(memory)) is None:
            return
        live.timers[entity] = self._timer_queue.add(due, partial(self._wake, live, entity))
        if self.host and (place := live.matcher.stored_event(memory)):
            held = self._held.setdefault(live, _HeldEvents())
            held.places[entity] = place
            held.size += place.size
            self.host.pin(place)

    def _release(self, live: LiveRule, entity: str) -> None:
        if self.host and (held := self._held.get(live)) and (place := held.places.pop(entity, None)):
            held.size -= place.size
            self.host.unpin(place)
            if not held.places:
                del self._held[live]

    def _wake(self, live: LiveRule, entity: str, now: float) -> None:
        host = self.host
        if host and host.is_catching_up(live, now):
            again = partial(self._wake, live, entity)
            live.timers[entity] = self._timer_queue.add(now + _CATCH_UP_INTERVAL, again)
        elif host and (place := live.matcher.stored_event(self.of(live).get(entity))):
            host.load(place, partial(self._wake_with_event, live, entity, live.timers[entity]))
        else:
            self._decide(live, entity, None, now)

    def _wake_with_event(
        self, live: LiveRule, entity: str, timer: Timer, event: Event | None, now: float
    ) -> None:
        if live.timers.get(entity) is not timer:
            return  # A newer event or an edit has come meanwhile.
        if event:
            self._decide(live, entity, event, max(now, timer.due))
        elif self.host:
            self._set(live, entity, live.matcher.restart(self.of(live).get(entity), now))
            why = "a match lasted for the time in `for`, but its event is no longer stored, so nothing ran"
            self.host.report_drop(live, why, now)

    def _decide(self, live: LiveRule, entity: str, event: Event | None, now: float) -> None:
        decision = live.matcher.wake(self.of(live).get(entity), now, event)
        self._set(live, entity, decision.memory)
        self._on_wake(live, entity, decision, now)
