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
from conditions.matcher import Decision, Memory, Signal
from executor.errors import CRASHES
from reactor.engine.events.matches import Matches, StoredEvent, Undo, starts_run
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.store.journal import Writer
from reactor.store.records import Flag, event_id
from reactor.store.state import Namespace, StateMap, StateStore
from reactor.store.tables import EVENTS
from reactor_core.errors import Overloaded
from reactor_core.event import Event, Reading
from reactor_core.limits import Limits
from reactor_core.parsing.json_text import dump
from reactor_core.timers import TimerQueue

log = structlog.get_logger()
_RECURS, _BASELINE = Flag.RECURS.value, Flag.BASELINE.value

RULES_A_STEP = 500

_Decided = tuple[LiveRule, str, Decision]


@dataclass(slots=True, eq=False)
class Audience:
    """The rules that see one source's events."""

    tag: str
    index: RuleIndex[LiveRule] = field(default_factory=RuleIndex)


class Taken(NamedTuple):
    number: int
    event: Event
    runs: list[Run]


class Decider:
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
        self._state_store = state_store
        self._runs = runs
        self._matches = Matches(runs, limits)
        self._timer_queue = timer_queue
        self._limits = limits
        self._last_event = last_event

    def take(
        self,
        reading: Reading,
        channel: str,
        audiences: Sequence[Audience],
        now: float,
        undo: Undo | None = None,
    ) -> Taken:
        """A sender who can resend passes `undo`: it gets `Overloaded`, and the means to take it all back."""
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
        tags = audiences[0].tag if len(audiences) == 1 else " ".join(each.tag for each in audiences)
        size = self._store(event, reading, channel, tags, bool(firing))
        if not decisions:
            return Taken(number, event, [])
        return Taken(number, event, self._act(decisions, StoredEvent(number, event, reading, size), undo))

    def spread(
        self, reading: Reading, channel: str, audience: Audience, now: float
    ) -> list[Callable[[float], None]]:
        """Like `take`, for so many rules that deciding is cut into steps, to be called in order."""
        stored = self._own_event(reading, now, channel, audience.tag)
        lives = audience.index.candidates(stored.event)

        def step(lot: Sequence[LiveRule], _now: float) -> None:
            listening = (live for live in lot if live in audience.index)
            decided = (self._decide(live, stored.event, reading.baseline, now) for live in listening)
            self._act(list(filter(None, decided)), stored, None)

        return [
            partial(step, lives[first : first + RULES_A_STEP]) for first in range(0, len(lives), RULES_A_STEP)
        ]

    def run_now(self, live: LiveRule, reading: Reading, now: float) -> Run:
        """A run that a person asked for: past the conditions, but through the guards."""
        stored = self._own_event(reading, now)
        entity = live.matcher.entity(stored.event)
        variables = live.matcher.explain(stored.event, self.memory(live).get(entity), now).variables
        note = "started by hand, so conditions were not asked"
        decision = Decision(Signal.FIRE, one_time=True, variables=variables, note=note)
        return self._matches.add(live, entity, decision, stored, None, manual=True)

    def memory(self, live: LiveRule) -> StateMap:
        return self._state_store.state_map(Namespace.MEMORY, live.name, live.source_id)

    def arm(self, live: LiveRule, now: float) -> None:
        """Sets the timers of a rule that goes live."""
        if not live.matcher.stateful:
            self._state_store.discard(Namespace.MEMORY, live.name)
            return
        state_map = self.memory(live)
        for entity, memory in state_map.items():
            self._set_timer(live, entity, memory)
        if not live.matcher.keyed:
            self._remember(live, "", live.matcher.begin(now, state_map.get("")).memory, None)

    def restart_waits(self, live: LiveRule, now: float) -> None:
        """For a rule that has not listened for a while: what it was waiting out tells nothing now."""
        for entity, memory in list(self.memory(live).items()):
            self._remember(live, entity, live.matcher.restart(memory, now), None)

    def disarm(self, live: LiveRule) -> None:
        while live.timers:
            self._timer_queue.cancel(live.timers.popitem()[1])

    def _act(self, decisions: list[_Decided], stored: StoredEvent, undo: Undo | None) -> list[Run]:
        runs = []
        for live, entity, decision in decisions:
            self._remember(live, entity, decision.memory, undo)
            if starts_run(live, decision):
                runs.append(self._matches.add(live, entity, decision, stored, undo))
        return runs

    def _decide(self, live: LiveRule, event: Event, baseline: bool, now: float) -> _Decided | None:
        matcher = live.matcher
        try:
            if matcher.stateful:
                entity = matcher.entity(event)
                memory = self.memory(live).use(entity)
                live.judged = (event.id, memory)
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

    def _own_event(self, reading: Reading, now: float, channel: str = "", audience: str = "") -> StoredEvent:
        """Stores an event before it is judged. One that no source made has no channel."""
        number = self._last_event + 1
        event = Event(event_id(number), now, reading.payload, reading.meta, reading.entity)
        return StoredEvent(
            number, event, reading, self._store(event, reading, channel, audience, matched=True)
        )

    def _remember(self, live: LiveRule, entity: str, memory: Memory | None, undo: Undo | None) -> None:
        if not live.matcher.stateful:
            return
        state_map = self.memory(live)
        before = state_map.get(entity)
        if memory is before:
            return
        if undo is not None:
            undo.append(partial(self._remember, live, entity, before, None))
        if memory is None:
            state_map.remove(entity)
        else:
            state_map.put(entity, memory)
        self._set_timer(live, entity, memory)
        if len(state_map) > self._limits.keys:
            self._remember(live, next(iter(state_map)), None, None)

    def _set_timer(self, live: LiveRule, entity: str, memory: Memory | None) -> None:
        self._timer_queue.cancel(live.timers.pop(entity, None))
        if (due := live.matcher.wake_at(memory)) is not None:
            live.timers[entity] = self._timer_queue.add(due, partial(self._wake, live, entity))

    def _wake(self, live: LiveRule, entity: str, now: float) -> None:
        decision = live.matcher.wake(self.memory(live).get(entity), now)
        self._remember(live, entity, decision.memory, None)
        if starts_run(live, decision):
            held = decision.event
            reading = (
                Reading(held.payload, held.meta, held.entity) if held else Reading(None, {"silence": True})
            )
            self._matches.add(live, entity, decision, self._own_event(reading, now), None)
