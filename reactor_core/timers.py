"""The one timer queue. It reads no clock, so a backtest drives it as the daemon does."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count


@dataclass(slots=True, eq=False)
class Timer:
    """One entry of a `TimerQueue`, by which it can be cancelled."""

    due: float
    callback: Callable[[float], None] | None
    """Takes the time at which it runs. None once it has run or is cancelled."""


class TimerQueue:
    """Timers in the order of their due time. It calls `on_earlier` when a new timer is the first due."""

    def __init__(self, on_earlier: Callable[[], None] = lambda: None) -> None:
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = count()
        self._cancelled = 0
        self._on_earlier = on_earlier

    def add(self, due: float, callback: Callable[[float], None]) -> Timer:
        timer = Timer(due, callback)
        heapq.heappush(self._heap, (due, next(self._order), timer))
        if self._heap[0][2] is timer:
            self._on_earlier()
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is None or timer.callback is None:
            return
        timer.callback = None
        self._cancelled += 1
        if self._cancelled > 64 + len(self._heap) // 2:
            self._heap = [entry for entry in self._heap if entry[2].callback]
            heapq.heapify(self._heap)
            self._cancelled = 0

    def shift(self, seconds: float) -> None:
        """Moves every timer, for a clock that has jumped by as much."""
        for _, _, timer in self._heap:
            timer.due += seconds
        self._heap = [(timer.due, order, timer) for _, order, timer in self._heap]
        heapq.heapify(self._heap)  # Rounding can make two times equal.

    def next_due(self) -> float | None:
        while self._heap and self._heap[0][2].callback is None:
            heapq.heappop(self._heap)
            self._cancelled -= 1
        return self._heap[0][0] if self._heap else None

    def run_next(self, now: float) -> bool:
        """Runs the earliest timer if it is due."""
        due = self.next_due()
        if due is None or due > now:
            return False
        timer = heapq.heappop(self._heap)[2]
        callback, timer.callback = timer.callback, None
        assert callback is not None
        callback(now)
        return True
