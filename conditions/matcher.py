"""Decides whether a rule fires. The engine, `test`, `explain` and `backtest` all use this code."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from conditions.compiled import QuickTest, quick_test
from conditions.evaluate import Evaluation
from conditions.hints import suggest_path
from conditions.key import entity_name, key_value
from conditions.nodes import Group, Node, leaves
from conditions.operators.base import BaselineOperator
from conditions.paths import parse_path
from conditions.patterns.base import Awaited, Signal, Transition
from conditions.patterns.hold import Hold
from conditions.patterns.silence import Silence
from conditions.values import fingerprint, same
from conditions.verdict import Verdict
from conditions.when import When
from reactor_core.event import Event, Json

__all__ = ["Decision", "EventPlace", "Matcher", "Memory", "Signal", "Verdict", "check_all"]

Memory: TypeAlias = dict[str, Json]
"""What a rule remembers of one entity: plain JSON, never changed in place."""

_PREVIOUS = "previous"
_EMPTY: Memory = {}


class Decision(NamedTuple):
    """Whether a rule fires or clears, why, and what it must remember."""

    signal: Signal = Signal.NONE
    memory: Memory | None = None
    """The very object that was passed in if nothing changed; None if nothing is worth keeping."""
    one_time: bool = False
    """The same reading would not give this signal again."""
    verdicts: tuple[Verdict, ...] = ()
    variables: dict[str, Json] = _EMPTY
    """For templates: `previous`, `added` and `key`, where the rule has them. Not to be changed."""
    note: str = ""
    event: Event | None = None
    """From `wake`: the event that the run should carry."""
    matched: bool | None = False
    """What the conditions alone said; None for unknown."""


class EventPlace(NamedTuple):
    """The number of an event in the store, and its bytes."""

    number: int
    size: int


_NO_MATCH = Decision()


class Matcher:
    """Decides on the events and timers of one rule. The caller keeps the rule's memory and passes it in."""

    __slots__ = ("_key", "_pattern", "_quick", "_slot", "conditions", "keeps_previous", "keyed", "stateful")

    def __init__(self, when: When, *, keep_previous: bool = False) -> None:
        self.conditions = when.conditions
        self.keeps_previous = keep_previous
        self._key = parse_path(when.key) if when.key else None
        self._pattern = when.pattern()
        self._quick: QuickTest | None = None
        self._slot = ""
        self.keyed = self._key is not None
        self.stateful = (
            keep_previous
            or self._pattern is not None
            or any(isinstance(leaf.operator, BaselineOperator) for leaf in leaves(self.conditions))
        )

    @property
    def is_nested(self) -> bool:
        return Group in map(type, self.conditions)

    @property
    def entity_kind(self) -> str | bool:
        """Equal for rules to which `entity` gives equal names."""
        return self._key.text if self._key else isinstance(self._pattern, Silence)

    def entity(self, event: Event) -> str:
        """The name under which the memory for this event is kept."""
        if self._key:
            return entity_name(key_value(self._key, event.payload))
        # A folder is silent only when none of its files gives an event.
        return "" if isinstance(self._pattern, Silence) else event.entity

    def decide(self, event: Event, memory: Memory | None, now: float, *, baseline: bool = False) -> Decision:
        if not self.stateful:
            if (quick := self._quick) is None:
                quick = self._quick = quick_test(self.conditions)
            meta = event.meta
            if baseline or (not quick(event.payload, meta) and meta.get("ok") is not False):
                return _NO_MATCH
        return self._decide(event, memory, now, baseline)

    def explain(self, event: Event, memory: Memory | None, now: float) -> Decision:
        """Like `decide`, but always with verdicts, and with hints for paths that selected nothing."""
        decision = self._decide(event, memory, now, baseline=False)
        return decision._replace(verdicts=_with_hints(decision.verdicts, event.payload, event.meta))

    def awaited(self, memory: Memory | None) -> Awaited:
        """Which events matter to the rule's pattern."""
        return self._pattern.awaited(self._state(memory)) if self._pattern else Awaited.MATCH

    def has_only_state(self, memory: Memory) -> bool:
        """Whether the memory has nothing but the state of the rule's pattern."""
        return len(memory) == 1 and self._state(memory) is not None

    def begin(self, now: float, memory: Memory | None = None) -> Decision:
        """The rule went live. Memory from before an edit may be passed; a wait under way is left alone."""
        if self._pattern is None:
            return Decision(memory=memory)
        transition = self._pattern.begin(self._state(memory), now)
        return Decision(memory=self._with_state(memory, transition.state), note=transition.note)

    def restart(self, memory: Memory | None, now: float) -> Memory | None:
        """The memory after a time in which the rule got no events, as when the daemon was down."""
        if self._pattern is None:
            return memory
        return self._with_state(memory, self._pattern.restart(self._state(memory), now))

    def shift(self, memory: Memory | None, seconds: float) -> Memory | None:
        """The memory for a clock that has jumped by `seconds`."""
        if self._pattern is None:
            return memory
        return self._with_state(memory, self._pattern.shift(self._state(memory), seconds))

    def with_event_stored(self, memory: Memory | None, event: Event, place: EventPlace) -> Memory | None:
        """If `for` holds this event, the memory with only its place. `wake` must then be given the event."""
        kept = self._kept(memory)
        if not kept or "event" not in kept or kept["event"][0] != event.id:
            return memory
        state = {**self._state(memory), "kept": {"stored": list(place), "known": kept["known"]}}
        return self._with_state(memory, state)

    def stored_event(self, memory: Memory | None) -> EventPlace | None:
        kept = self._kept(memory)
        return EventPlace(*kept["stored"]) if kept and "stored" in kept else None

    def wake_at(self, memory: Memory | None) -> float | None:
        return self._pattern.wake_at(self._state(memory)) if self._pattern else None

    def wake(self, memory: Memory | None, now: float, stored: Event | None = None) -> Decision:
        """Decides on a timer. The caller sets one for the time that `wake_at` gives."""
        if self._pattern is None or (due := self.wake_at(memory)) is None or now < due:
            return Decision(memory=memory)
        state = self._state(memory)
        transition = self._pattern.wake(state, now)
        after = self._with_state(memory, transition.state)
        if not isinstance(self._pattern, Hold):
            variables = self._variables(state.get("kept"), [], memory or _EMPTY)
            return Decision(
                signal=transition.signal,
                memory=after,
                one_time=True,
                variables=variables,
                note=transition.note,
            )
        # The event is evaluated again, as the rule may have been edited since.
        event, known = stored or Event(*state["kept"]["event"]), state["kept"]["known"]
        evaluation = Evaluation(self.conditions, event.payload, event.meta, known)
        if not evaluation.matched:
            return Decision(memory=self._with_state(memory, None), note="the last event no longer matches")
        variables = self._variables(self._key_of(event), evaluation.added, known)
        return Decision(
            signal=transition.signal,
            memory=after,
            one_time=True,
            verdicts=evaluation.verdicts,
            variables=variables,
            note=transition.note,
            event=event,
            matched=True,
        )

    def _decide(self, event: Event, memory: Memory | None, now: float, baseline: bool) -> Decision:
        known = memory or _EMPTY
        evaluation = Evaluation(self.conditions, event.payload, event.meta, known)
        if evaluation.matched and not (self.stateful or self.keyed or baseline):
            return Decision(signal=Signal.FIRE, verdicts=evaluation.verdicts, matched=True)
        transition = self._transition(event, known, evaluation.matched, now, baseline)
        updated = evaluation.baselines
        if self.keeps_previous:
            _store_previous(event, known, updated)
        if transition.state is not None:
            updated[self._state_slot()] = transition.state
        one_time = transition.signal is not Signal.NONE and (
            self._pattern is not None or (self.stateful and not evaluation.would_repeat())
        )
        variables = self._variables(self._key_of(event), evaluation.added, known)
        after = _reuse_if_unchanged(memory, updated)
        return Decision(
            signal=transition.signal,
            memory=after,
            one_time=one_time,
            verdicts=evaluation.verdicts,
            variables=variables,
            note=transition.note,
            matched=evaluation.matched,
        )

    def _transition(
        self, event: Event, known: Memory, matched: bool | None, now: float, baseline: bool
    ) -> Transition:
        if self._pattern is None:
            if baseline:
                return Transition(None, "a baseline reading fires nothing")
            if matched is None and not self.conditions:
                return Transition(
                    None, "the read failed, and a rule without conditions fires only on a good one"
                )
            return Transition(None, "", Signal.FIRE if matched else Signal.NONE)
        if baseline:
            return self._pattern.begin(self._state(known), now)._replace(
                note="a baseline reading fires nothing"
            )
        return self._pattern.step(self._state(known), matched, now, lambda: self._saved_event(event, known))

    def _saved_event(self, event: Event, known: Memory) -> Json:
        if not isinstance(self._pattern, Hold):
            return self._key_of(event)
        return {
            "event": [event.id, event.time, event.payload, event.meta, event.entity],
            "known": {slot: value for slot, value in known.items() if slot != self._state_slot()},
        }

    def _kept(self, memory: Memory | None) -> Json:
        state = self._state(memory) if isinstance(self._pattern, Hold) else None
        return state and state.get("kept")

    def _key_of(self, event: Event) -> Json:
        return key_value(self._key, event.payload) if self._key else None

    def _variables(self, key: Json, added: list[Json], known: Memory) -> dict[str, Json]:
        variables: dict[str, Json] = {}
        if self._key:
            variables["key"] = key
        if self.keeps_previous:
            variables[_PREVIOUS] = known.get(_PREVIOUS)
        if self.stateful and any(leaf.op == "added" for leaf in leaves(self.conditions)):
            variables["added"] = added
        return variables

    def _state_slot(self) -> str:
        """The key of the pattern's state in memory.

        It is made from the paths, so that tuning a value or a duration does not repeat an alert. It is
        stored and holds the name of the pattern's class, so those classes must keep their names.
        """
        if not self._slot:
            paths = sorted({leaf.selector.describe() for leaf in leaves(self.conditions)})
            about = fingerprint([self._key and self._key.text, *paths])
            self._slot = f"{type(self._pattern).__name__.lower()} {about}"
        return self._slot

    def _state(self, memory: Memory | None) -> Json:
        return memory.get(self._state_slot()) if memory else None

    def _with_state(self, memory: Memory | None, state: Json) -> Memory | None:
        merged = {**(memory or _EMPTY), self._state_slot(): state}
        return _reuse_if_unchanged(
            memory, {slot: value for slot, value in merged.items() if value is not None}
        )


def _store_previous(event: Event, known: Memory, updated: Memory) -> None:
    previous = known.get(_PREVIOUS)
    if event.ok and not same(previous, event.payload):
        previous = event.payload
    if previous is not None:
        updated[_PREVIOUS] = previous


def _reuse_if_unchanged(before: Memory | None, after: Memory) -> Memory | None:
    if not after:
        return None
    if before is None or len(before) != len(after):
        return after
    return before if all(before.get(slot) is value for slot, value in after.items()) else after


def _with_hints(verdicts: Sequence[Verdict], payload: Json, meta: Json) -> tuple[Verdict, ...]:
    return tuple(
        verdict
        if verdict.values or verdict.result is None
        else verdict._replace(hint=suggest_path(verdict.leaf.selector, payload, meta))
        for verdict in verdicts
    )


def check_all(conditions: Sequence[Node], payload: Json, meta: Json) -> tuple[bool, tuple[Verdict, ...]]:
    """Evaluates one reading with no memory, so operators such as `changed` are false."""
    evaluation = Evaluation(conditions, payload, meta, _EMPTY)
    return evaluation.matched is True, _with_hints(evaluation.verdicts, payload, meta)
