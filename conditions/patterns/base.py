"""A pattern is a small state machine. Its state is plain JSON, or None when it is at rest."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from reactor_core.event import Json


class Signal(StrEnum):
    NONE = "none"
    FIRE = "fire"
    CLEAR = "clear"


class Move(NamedTuple):
    state: Json
    """The very object that was passed in, if nothing changed."""
    note: str = ""
    signal: Signal = Signal.NONE


class Pattern:
    __slots__ = ()

    def step(self, state: Json, matched: bool | None, now: float, keepsake: Callable[[], Json]) -> Move:
        """Takes in one event. `keepsake` gives what a firing from `wake` would need of it."""
        raise NotImplementedError

    def begin(self, state: Json, now: float) -> Move:
        return Move(state)

    def restart(self, state: Json, now: float) -> Json:
        """The state after a time in which events went unheard."""
        return state

    def wake_at(self, state: Json) -> float | None:
        return None

    def wake(self, state: Json, now: float) -> Move:
        """Called only once `wake_at` has passed."""
        raise NotImplementedError
