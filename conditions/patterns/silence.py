"""`silence`: fires once when no event has matched for long enough."""

from collections.abc import Callable
from dataclasses import dataclass

from conditions.patterns.base import Signal, TimePattern, Transition
from reactor_core.clock import format_duration
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class Silence(TimePattern):
    """Its state holds when the silence began, and later when the rule fired."""

    duration: float
    clears: bool
    keyed: bool
    """With a key, the wait starts only after the first event for that key."""

    def begin(self, state: Json, now: float) -> Transition:
        return (
            Transition(state)
            if self.keyed or state is not None
            else Transition({"since": now}, self._waiting())
        )

    def step(
        self, state: Json, matched: bool | None, now: float, saved_event: Callable[[], Json]
    ) -> Transition:
        if not matched:
            return self.begin(state, now)
        heard = {"since": now, "kept": saved_event()}
        if self.clears and state is not None and "since" not in state:
            return Transition(heard, "the silence ended", Signal.CLEAR)
        return Transition(heard, self._waiting())

    def restart(self, state: Json, now: float) -> Json:
        return {**state, "since": now} if state and "since" in state else state

    def shift(self, state: Json, seconds: float) -> Json:
        return {**state, "since": state["since"] + seconds} if state and "since" in state else state

    def wake_at(self, state: Json) -> float | None:
        return state["since"] + self.duration if state and "since" in state else None

    def wake(self, state: Json, now: float) -> Transition:
        # With no state at all, `begin` would start the wait again after a restart.
        fired = None if self.keyed and not self.clears else {"fired": now}
        return Transition(fired, f"no event matched for {format_duration(self.duration)}", Signal.FIRE)

    def _waiting(self) -> str:
        return f"the rule fires if no event matches for {format_duration(self.duration)}"
