"""`count` with `within`: fires when enough matches fall in one window."""

from bisect import bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass

from conditions.patterns.base import Signal, TimePattern, Transition
from reactor_core.clock import format_duration
from reactor_core.event import Json

MAX_COUNT = 10_000
"""The time of each counted match is remembered."""


@dataclass(frozen=True, slots=True)
class Count(TimePattern):
    """Its state holds the times of the latest matches, and whether the rule has fired."""

    count: int
    within: float
    clears: bool
    """Without it, a firing uses its matches up. With it, the rule rests until the rate has fallen."""

    def step(
        self, state: Json, matched: bool | None, now: float, saved_event: Callable[[], Json]
    ) -> Transition:
        if not matched:
            return Transition(state)
        times = state["times"] if state else []
        times = times[bisect_right(times, now, key=lambda time: time + self.within) :]
        insort(times, now)
        del times[: -self.count]
        tally = f"{len(times)} of {self.count} matches within {format_duration(self.within)}"
        if self.clears and state and state["fired"]:
            return Transition({"times": times, "fired": True}, f"{tally}; the rule has fired already")
        if len(times) < self.count:
            return Transition({"times": times, "fired": False}, tally)
        return Transition({"times": times, "fired": True} if self.clears else None, tally, Signal.FIRE)

    def shift(self, state: Json, seconds: float) -> Json:
        return state and {**state, "times": [time + seconds for time in state["times"]]}

    def wake_at(self, state: Json) -> float | None:
        if not (self.clears and state and state["fired"]):
            return None
        times: list[float] = state["times"]
        return times[-self.count] + self.within if len(times) >= self.count else times[-1]

    def wake(self, state: Json, now: float) -> Transition:
        note = f"fewer than {self.count} matches within {format_duration(self.within)}"
        return Transition({**state, "fired": False}, note, Signal.CLEAR)
