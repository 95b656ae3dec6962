"""Three tools that keep the engine's work on the event loop cheap.

`TaskPool` reuses tasks, `BatchLoader` joins lookups into one query, and `TimerDriver` runs all timers
from one handle of the loop.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from traceback import format_exc
from typing import Generic, TypeVar

import anyio
import structlog
from anyio.abc import TaskGroup

from reactor_core import clock
from reactor_core.timers import TimerQueue

log = structlog.get_logger()
_MAX_KEYS_PER_QUERY = 500
_TIMER_BATCH_SIZE = 40  # Each may wake a task, so more would hold the loop for long.

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class TaskPool(Generic[T]):
    """Tasks that take one job after another, since starting a task costs a tenth of a simple run.

    The pool grows to the most jobs that were ever under way at once.
    """

    def __init__(self, tasks: TaskGroup, work: Callable[[T], Awaitable[None]]) -> None:
        self._tasks = tasks
        self._work = work
        self._idle: list[asyncio.Future[T]] = []
        self._loop = asyncio.get_running_loop()

    def submit(self, job: T) -> None:
        while self._idle:
            if not (waiting := self._idle.pop()).cancelled():
                waiting.set_result(job)
                return
        self._tasks.start_soon(self._run_worker, [job], name="pool")

    async def _run_worker(self, first: list[T]) -> None:
        # Nothing here keeps hold of a job that is done, which may be large.
        await self._work(first.pop())
        while True:
            await self._work(await self._next_job())

    def _next_job(self) -> asyncio.Future[T]:
        self._idle.append(waiting := self._loop.create_future())
        return waiting


class BatchLoader(Generic[K, V]):
    """Answers all `get` calls of one turn of the event loop with one query."""

    def __init__(self, query: Callable[[list[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._query = query
        self._open_batch: list[tuple[K, asyncio.Future[Mapping[K, V]]]] | None = None

    async def get(self, key: K) -> V | None:
        answer: asyncio.Future[Mapping[K, V]] = asyncio.get_running_loop().create_future()
        if self._open_batch is not None and len(self._open_batch) < _MAX_KEYS_PER_QUERY:
            self._open_batch.append((key, answer))
        else:
            # The first caller asks for all, so it must not stop half way.
            with anyio.CancelScope(shield=True):
                await self._load([(key, answer)])
        return (await answer).get(key)

    async def _load(self, batch: list[tuple[K, asyncio.Future[Mapping[K, V]]]]) -> None:
        self._open_batch = batch
        try:
            await asyncio.sleep(0)
            if self._open_batch is batch:
                self._open_batch = None
            found = await self._query([key for key, _ in batch])
            for _, answer in batch:
                if not answer.done():
                    answer.set_result(found)
        except Exception as error:
            for _, answer in batch:
                if not answer.done():
                    answer.set_exception(error)


class TimerDriver:
    """Runs the timers of a `TimerQueue` when `clock.now` reaches them."""

    def __init__(self) -> None:
        self.timer_queue = TimerQueue(self.refresh)
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.Handle | None = None
        self._ticking = False
        self._sleepers: set[asyncio.Future[None]] = set()

    def start(self) -> None:
        self._ticking = True
        self.refresh()

    def stop(self) -> None:
        self._ticking = False
        self.refresh()

    def shift(self, seconds: float) -> None:
        """Moves the timers with a jump of the clock, and wakes those who sleep until a time of day."""
        self.timer_queue.shift(seconds)
        for woken in self._sleepers:
            if not woken.done():
                woken.set_result(None)

    async def sleep_until(self, moment: float, *, wake_on_jump: bool) -> None:
        woken = self._loop.create_future()
        if wake_on_jump:
            self._sleepers.add(woken)
        timer = self.timer_queue.add(moment, lambda _: None if woken.done() else woken.set_result(None))
        try:
            await woken
        finally:
            self._sleepers.discard(woken)
            self.timer_queue.cancel(timer)

    def refresh(self) -> None:
        """Call it now and then, since the event loop's clock stands still while the machine sleeps."""
        if self._handle:
            self._handle.cancel()
        if self._ticking and (due := self.timer_queue.next_due()) is not None:
            wait = due - clock.now()
            if wait <= 0:
                self._handle = self._loop.call_soon(self._tick)
            else:
                self._handle = self._loop.call_later(wait + 0.001, self._tick)

    def _tick(self) -> None:
        try:
            for _ in range(_TIMER_BATCH_SIZE):
                if not self.timer_queue.run_next(clock.now()):
                    break
        except Exception:
            log.error("timer.failed", exception=format_exc())
        self.refresh()
