"""From a reading to runs: stores the event, asks the conditions, and hands each match to the guards.

It reads no clock and waits for nothing, so the daemon and a backtest decide with this same code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from traceback import format_exc
from typing import NamedTuple

import structlog

from conditions.index import RuleIndex
from conditions.items import why_no_items
from conditions.matcher import Decision, Signal
from executor.errors import CRASHES
from executor.guards.policy import Reason
from reactor.engine.events.comparisons import ComparisonMonitor
from reactor.engine.events.items import item_variables
from reactor.engine.events.matches import Matches, StoredEvent, Undo, starts_run
from reactor.engine.events.memories import Memories
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.store.journal import Writer
from reactor.store.records import Flag, event_id
from reactor.store.state import StateStore
from reactor.store.tables import EVENTS
from reactor_core.errors import InvalidInput, Overloaded
from reactor_core.event import Event, Reading
from reactor_core.limits import Limits
from reactor_core.parsing.json_text import dump
from reactor_core.timers import TimerQueue

log = structlog.get_logger()
_RECURS, _BASELINE = Flag.RECURS.value, Flag.BASELINE.value
_CLEAR = Signal.CLEAR  # Reading a member of an enum is slow.

RULES_PER_CHUNK = 500

_Decided = tuple[LiveRule, str, Decision]


@dataclass(slots=True, eq=False)
class Subscribers:
    """The rules that are subscribed to one source's events."""

    tag: str
    """The feed's key. It is stored with each event, in the column `audience`."""
    index: RuleIndex[LiveRule] = field(default_factory=RuleIndex)
    comparisons: ComparisonMonitor | None = None


class ProcessedReading(NamedTuple):
    """The event that a reading became, and the runs that it started or joined."""

    number: int
    event: Event
    runs: list[Run]


class Decider:
    """Numbers the events, and turns what the conditions decide, on an event or a timer, into runs."""

    def __init__(
        self,
        writer: Writer,
        state_store: StateStore,
        runs: RunManager,
        timer_queue: TimerQueue,
        limits: Limits,
        last_event: int = 0,
    ) -> None:
        self._writer = writer
        self._runs = runs
        self._limits = limits
        self._matches = Matches(runs, limits)
        self.memories = memories = Memories(state_store, timer_queue, limits, self._on_wake)
        self.memory, self.restart_waits = memories.of, memories.restart_waits
        self.arm, self.disarm = memories.arm, memories.disarm
        self._last_event = last_event

    @property
    def last_event(self) -> int:
        """The number of the newest event."""
        return self._last_event

    def process(
        self,
        reading: Reading,
        channel: str,
        audiences: Sequence[Subscribers],
        now: float,
        undo: Undo | None = None,
    ) -> ProcessedReading:
        """Stores the reading as an event, and submits a run for each rule that fires.

        A caller whose sender can resend passes `undo`. It then gets `Overloaded` if too many runs wait,
        and the list is filled with the calls that take the event back.
        """
        number = self._last_event + 1
        event = Event(event_id(number), now, reading.payload, reading.meta, reading.entity)
        decisions = [
            decided
            for audience in audiences
            for live in audience.index.candidates(event)
            if (decided := self._decide(live, event, reading.baseline, now))
        ]
        firing = [live for live, _, decision in decisions if starts_run(live, decision)] if decisions else ()
        if undo is not None:
            for live in firing:
                if problem := self._runs.backlog_problem(live.name):
                    raise Overloaded(f"{live.name}: {problem}")
            undo.append(partial(self._writer.put, EVENTS, (number,), None))
        for audience in audiences:
            if audience.comparisons and audience.index.ordered_fields:
                audience.comparisons.observe(audience.index, event)
        tags = audiences[0].tag if len(audiences) == 1 else " ".join(each.tag for each in audiences)
        size = self._store(event, reading, channel, tags, bool(firing))
        if not decisions:
            return ProcessedReading(number, event, [])
        return ProcessedReading(
            number, event, self._apply(decisions, StoredEvent(number, event, reading, size), undo)
        )

    def process_in_chunks(
        self, reading: Reading, channel: str, audience: Subscribers, now: float
    ) -> list[Callable[[float], None]]:
        """Stores the event, and returns the work of deciding in chunks of rules, to be called in order."""
        stored = self._store_undecided(reading, now, channel, audience.tag)
        candidates = audience.index.candidates(stored.event)
        if audience.comparisons and audience.index.ordered_fields:
            audience.comparisons.observe(audience.index, stored.event)

        def process_chunk(chunk: Sequence[LiveRule], _now: float) -> None:
            listening = (live for live in chunk if live in audience.index)
            decided = (self._decide(live, stored.event, reading.baseline, now) for live in listening)
            self._apply(list(filter(None, decided)), stored, None)

        return [
            partial(process_chunk, candidates[first : first + RULES_PER_CHUNK])
            for first in range(0, len(candidates), RULES_PER_CHUNK)
        ]

    def run_now(self, live: LiveRule, reading: Reading, now: float) -> list[Run]:
        """What a person asked for: past the conditions, but through the guards. It is at least one run."""
        matcher, event = live.matcher, Event("", now, reading.payload, reading.meta, reading.entity)
        entity = matcher.entity(event)
        memory = self.memory(live).get(entity)
        if live.for_each and memory is None:  # With no baseline, every item is new.
            memory = matcher.explain(Event("", now, None, {}, reading.entity), None, now).memory
        variables = matcher.explain(event, memory, now).variables
        note = "started by hand, so conditions were not asked"
        decision = Decision(Signal.FIRE, one_time=True, variables=variables, note=note)
        if live.for_each and not item_variables(live.for_each, event.payload, variables, self._limits):
            raise InvalidInput(f"{why_no_items(live.for_each, event)}; give a payload that has one")
        stored = self._store_undecided(reading, now)
        if live.for_each:
            return self._matches.add_items(live, entity, decision, stored, None, manual=True)
        return [self._matches.add(live, entity, decision, stored, None, manual=True)]

    def _apply(self, decisions: list[_Decided], stored: StoredEvent, undo: Undo | None) -> list[Run]:
        runs = []
        for live, entity, decision in decisions:
            if live.for_each and decision.signal is Signal.FIRE:
                runs += self._apply_to_items(live, entity, decision, stored, undo)
                continue
            if live.matcher.stateful:
                self.memories.remember(live, entity, decision.memory, stored, undo)
            if decision.signal is _CLEAR:
                self._matches.end(live, entity)
            if starts_run(live, decision):
                runs.append(self._matches.add(live, entity, decision, stored, undo))
        return runs

    def _apply_to_items(
        self, live: LiveRule, entity: str, decision: Decision, stored: StoredEvent, undo: Undo | None
    ) -> list[Run]:
        """Nothing waits here, so the runs and the baseline that found their items are in one commit."""
        runs = self._matches.add_items(live, entity, decision, stored, undo)
        if not (runs and runs[0].reason == Reason.ITEMS):
            if live.matcher.stateful:
                self.memories.remember(live, entity, decision.memory, stored, undo)
        elif self.memories.host:
            self.memories.host.report_drop(live, runs[0].message, stored.event.time)
        return runs

    def _decide(self, live: LiveRule, event: Event, baseline: bool, now: float) -> _Decided | None:
        matcher = live.matcher
        try:
            if matcher.stateful:
                entity = matcher.entity(event)
                memory = self.memory(live).use(entity)
                live.last_decided = (event.id, memory)
                return live, entity, matcher.decide(event, memory, now, baseline=baseline)
            decision = matcher.decide(event, None, now, baseline=baseline)
            return None if decision.signal is Signal.NONE else (live, matcher.entity(event), decision)
        except CRASHES:
            log.error("condition.failed", rule=live.name, event_id=event.id, exception=format_exc())
            return None

    def _store(self, event: Event, reading: Reading, channel: str, audience: str, matched: bool) -> int:
        self._last_event += 1
        if not self._runs.keeps_history:
            return len(reading.encoded or b"")
        payload, meta = reading.encoded or dump(event.payload), dump(event.meta)
        flags = reading.recurs * _RECURS + reading.baseline * _BASELINE
        row = (event.time, channel, audience, int(matched), event.entity, flags, meta, payload)
        self._writer.put(EVENTS, (self._last_event,), row)
        return len(payload) + len(meta)

    def _store_undecided(
        self, reading: Reading, now: float, channel: str = "", audience: str = ""
    ) -> StoredEvent:
        """Stores an event before the conditions are asked. One that no source made has no channel."""
        number = self._last_event + 1
        event = Event(event_id(number), now, reading.payload, reading.meta, reading.entity)
        return StoredEvent(
            number, event, reading, self._store(event, reading, channel, audience, matched=True)
        )

    def _on_wake(self, live: LiveRule, entity: str, decision: Decision, now: float) -> None:
        if decision.signal is _CLEAR:
            self._matches.end(live, entity)
        if starts_run(live, decision):
            held = decision.event
            reading = (
                Reading(held.payload, held.meta, held.entity) if held else Reading(None, {"silence": True})
            )
            stored = self._store_undecided(reading, now)
            if live.for_each and decision.signal is Signal.FIRE:
                self._apply_to_items(live, entity, decision, stored, None)
            else:
                self._matches.add(live, entity, decision, stored, None)
