"""Drives the agenda by the wall clock."""

import asyncio
import time
from traceback import format_exc

import structlog

from reactor_core.agenda import Agenda

log = structlog.get_logger()
_LONGEST_NAP = 1.0  # The event loop's clock stands still in suspend, and ignores changes of the time.
_TIMERS_A_TURN = 40  # Each may wake a task, so more would hold the loop for long.


class Timekeeper:
    def __init__(self) -> None:
        self.agenda = Agenda(self._plan_ahead)
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.Handle | None = None
        self._ticking = False

    def start(self) -> None:
        self._ticking = True
        self._plan_ahead()

    def stop(self) -> None:
        self._ticking = False
        self._plan_ahead()

    async def sleep_until(self, moment: float) -> None:
        woken = self._loop.create_future()
        timer = self.agenda.add(moment, lambda _: None if woken.done() else woken.set_result(None))
        try:
            await woken
        finally:
            self.agenda.cancel(timer)

    def _plan_ahead(self) -> None:
        if self._handle:
            self._handle.cancel()
        if self._ticking and (due := self.agenda.next_due()) is not None:
            wait = due - time.time()
            if wait <= 0:
                self._handle = self._loop.call_soon(self._tick)
            else:
                self._handle = self._loop.call_later(min(wait + 0.001, _LONGEST_NAP), self._tick)

    def _tick(self) -> None:
        try:
            for _ in range(_TIMERS_A_TURN):
                if not self.agenda.run_next(time.time()):
                    break
        except Exception:
            log.error("timer.failed", exception=format_exc())
        self._plan_ahead()
