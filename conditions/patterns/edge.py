"""`trigger: edge`: fires when the match begins, and clears when it ends."""

from collections.abc import Callable

from conditions.patterns.base import Awaited, Signal, TimePattern, Transition
from reactor_core.event import Json


class Edge(TimePattern):
    """Its state is True while the match lasts."""

    __slots__ = ()

    def step(
        self, state: Json, matched: bool | None, now: float, saved_event: Callable[[], Json]
    ) -> Transition:
        if matched is None:
            return Transition(state, "a failed read neither begins nor ends the match")
        if state is None:
            return Transition(True, "the match began", Signal.FIRE) if matched else Transition(None)
        if matched:
            return Transition(state, "the match goes on; the rule fired when it began")
        return Transition(None, "the match ended", Signal.CLEAR)

    def awaited(self, state: Json) -> Awaited:
        return Awaited.MATCH if state is None else Awaited.MISMATCH
