"""Time-outs that leave out the time in which the process stood still.

The event loop's clock goes on while a process is stopped or frozen. Work that has finished meanwhile, or
that was frozen too, would then seem to have taken too long.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType

_MAX_STEP = 1.0
_MIN_STEPS = 4
_MAX_LATENESS = 0.1


class Countdown:
    """Calls `on_end` after `seconds`. It counts in short steps, so a stop costs one step at most."""

    __slots__ = ("_began", "_extended", "_handle", "_left", "_loop", "_on_end", "_step")

    def __init__(self, seconds: float, on_end: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._left = seconds
        self._step = min(_MAX_STEP, seconds / _MIN_STEPS)
        self._on_end = on_end
        self._extended = False
        self._began = 0.0
        self._handle: asyncio.TimerHandle | None = None

    def start(self) -> None:
        """Counts the time that is left."""
        self._began = self._loop.time()
        self._handle = self._loop.call_later(min(self._step, self._left), self._end_step)

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()
            self._handle = None
            self._left -= min(self._loop.time() - self._began, self._step)

    def _end_step(self) -> None:
        length = min(self._step, self._left)
        self._left -= length
        was_late = self._loop.time() - self._began >= length + _MAX_LATENESS
        if was_late and self._left < self._step and not self._extended:
            self._extended, self._left = True, self._step  # A result may be waiting to be read.
        if self._left > 0:
            self.start()
        else:
            self._handle = None
            self._on_end()


class Timeout:
    """Like `asyncio.timeout`, but counted by a `Countdown`."""

    __slots__ = ("_countdown", "_holds", "_scope")

    def __init__(self, seconds: float) -> None:
        scope = self._scope = asyncio.timeout(None)
        self._countdown = Countdown(seconds, lambda: scope.reschedule(0))
        self._holds = 1  # It counts only inside its block.

    def expired(self) -> bool:
        return self._scope.expired()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves out the time of this block. Several such blocks may overlap."""
        self._hold()
        try:
            yield
        finally:
            self._release()

    async def __aenter__(self) -> None:
        await self._scope.__aenter__()
        self._release()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._hold()
        await self._scope.__aexit__(kind, error, traceback)

    def _hold(self) -> None:
        self._holds += 1
        self._countdown.stop()

    def _release(self) -> None:
        self._holds -= 1
        if not self._holds and self._scope.when() is None:
            self._countdown.start()
