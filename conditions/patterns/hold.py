"""`for`: fires once when the match has lasted long enough."""

from collections.abc import Callable
from dataclasses import dataclass

from conditions.patterns.base import Awaited, Signal, TimePattern, Transition
from reactor_core.clock import format_duration
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class Hold(TimePattern):
    """Its state holds when the match began and the latest event, and later when the rule fired."""

    duration: float
    clears: bool

    def step(
        self, state: Json, matched: bool | None, now: float, saved_event: Callable[[], Json]
    ) -> Transition:
        if state is None and not matched:
            return Transition(None)
        fired = state is not None and "since" not in state
        if matched is False:
            if fired:
                return Transition(None, "the match ended", Signal.CLEAR if self.clears else Signal.NONE)
            return Transition(None, f"the match ended before it had lasted {format_duration(self.duration)}")
        if fired:
            return Transition(state, "the rule has fired for this match already")
        if matched is None:
            # The time so far still counts, but only a good reading can say that the match goes on.
            paused = {"since": state["since"]} if "kept" in state else state
            return Transition(paused, "the read failed; the next good one decides")
        since = now if state is None else state["since"]
        if now >= since + self.duration:
            return self.wake(state, now)
        note = f"the match must last another {format_duration(since + self.duration - now)}"
        return Transition({"since": since, "kept": saved_event()}, note)

    def awaited(self, state: Json) -> Awaited:
        if state is None:
            return Awaited.MATCH
        return Awaited.ANY_EVENT if "since" in state else Awaited.MISMATCH

    def restart(self, state: Json, now: float) -> Json:
        return None if state and "since" in state else state

    def shift(self, state: Json, seconds: float) -> Json:
        return {**state, "since": state["since"] + seconds} if state and "since" in state else state

    def wake_at(self, state: Json) -> float | None:
        return state["since"] + self.duration if state and "kept" in state else None

    def wake(self, state: Json, now: float) -> Transition:
        return Transition({"fired": now}, f"the match lasted {format_duration(self.duration)}", Signal.FIRE)
