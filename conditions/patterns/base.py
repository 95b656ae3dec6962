"""The interface of the patterns that turn matches over time into firings."""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from reactor_core.event import Json


class Signal(StrEnum):
    """What a rule should do now: nothing, start a run, or run its `on_clear`."""

    NONE = "none"
    FIRE = "fire"
    CLEAR = "clear"


class Awaited(Enum):
    """The events that can change a state or give a signal."""

    MATCH = auto()
    MISMATCH = auto()
    ANY_EVENT = auto()


class Transition(NamedTuple):
    """A pattern's next state, with its signal and a note that explains it."""

    state: Json
    """The very object that was passed in, if nothing changed."""
    note: str = ""
    signal: Signal = Signal.NONE


class TimePattern:
    """A small state machine. Its state is plain JSON, or None when it has nothing to remember."""

    __slots__ = ()

    def step(
        self, state: Json, matched: bool | None, now: float, saved_event: Callable[[], Json]
    ) -> Transition:
        """Takes in one event. `saved_event` gives what a firing from `wake` would need of it."""
        raise NotImplementedError

    def awaited(self, state: Json) -> Awaited:
        return Awaited.MATCH

    def begin(self, state: Json, now: float) -> Transition:
        return Transition(state)

    def restart(self, state: Json, now: float) -> Json:
        """The state after a time in which the rule got no events."""
        return state

    def shift(self, state: Json, seconds: float) -> Json:
        """The state for a clock that has jumped, so that a wait keeps its length."""
        return state

    def wake_at(self, state: Json) -> float | None:
        return None

    def wake(self, state: Json, now: float) -> Transition:
        """Called only once `wake_at` has passed."""
        raise NotImplementedError
