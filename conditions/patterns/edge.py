"""`trigger: edge`: fires when the match begins, and clears when it ends."""

from collections.abc import Callable

from conditions.patterns.base import Move, Pattern, Signal
from reactor_core.event import Json


class Edge(Pattern):
    __slots__ = ()

    def step(self, state: Json, matched: bool | None, now: float, keepsake: Callable[[], Json]) -> Move:
        if matched is None:
            return Move(state, "a failed read neither begins nor ends the match")
        if state is None:
            return Move(True, "the match began", Signal.FIRE) if matched else Move(None)
        if matched:
            return Move(state, "the match goes on; the rule fired when it began")
        return Move(None, "the match ended", Signal.CLEAR)
