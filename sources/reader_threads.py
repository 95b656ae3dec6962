"""The threads in which sources look at files."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_MAX_THREADS = 6
_BATCH_TIME = 0.005
_STALL_TIME = 0.02
_batch = threading.local()


@dataclass(slots=True)
class _Job:
    work: Callable[[], Any]
    waiter: asyncio.Future[None]
    result: Any = None
    error: BaseException | None = None
    is_delivered: bool = False


class ReaderThreads:
    """Runs small jobs in batches, since a trip to a thread costs more than a look at a file.

    One thread does them all, for more would only fight over the GIL. Another starts when a job takes long.
    """

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(_MAX_THREADS, "file-reader")
        self._waiting: deque[_Job] = deque()
        self._done: deque[_Job] = deque()
        self._running = 0
        self._next_start: asyncio.Handle | None = None

    async def run(self, work: Callable[[], T]) -> T:
        """A caller that is cancelled still waits for its job, which may use what the caller then closes."""
        loop = asyncio.get_running_loop()
        self._waiting.append(job := _Job(work, loop.create_future()))
        if self._next_start is None:
            self._next_start = loop.call_soon(self._start_batch)
        try:
            await job.waiter
        except asyncio.CancelledError:
            if not job.is_delivered:
                job.waiter = loop.create_future()
                with anyio.CancelScope(shield=True):
                    await job.waiter
            raise
        if job.error:
            raise job.error
        result: T = job.result
        return result

    def _start_batch(self) -> None:
        self._deliver()
        self._next_start = None
        if not (self._waiting or self._running):
            return
        loop = asyncio.get_running_loop()
        if self._waiting and self._running < _MAX_THREADS:
            self._running += 1
            loop.run_in_executor(self._executor, self._run_batch).add_done_callback(self._end_batch)
        self._next_start = loop.call_later(_STALL_TIME, self._start_batch)

    def _run_batch(self) -> None:
        stop_at, _batch.answers = time.monotonic() + _BATCH_TIME, {}
        # A job that comes later must not get answers from before it was asked for.
        for _ in range(len(self._waiting)):
            try:
                job = self._waiting.popleft()
            except IndexError:  # Another thread has taken the rest.
                break
            try:
                job.result = job.work()
            except BaseException as error:
                job.error = error
            self._done.append(job)
            if time.monotonic() > stop_at:
                break

    def _end_batch(self, _: object) -> None:
        self._running -= 1
        self._deliver()
        if self._next_start:
            self._next_start.cancel()
        self._next_start = asyncio.get_running_loop().call_soon(self._start_batch)

    def _deliver(self) -> None:
        while self._done:
            job = self._done.popleft()
            job.is_delivered = True
            if not job.waiter.done():
                job.waiter.set_result(None)


def once_per_batch(ask: Callable[[str], T]) -> Callable[[str], T]:
    """Lets the jobs of one batch share what the disk says about a folder. Elsewhere it asks each time."""

    @wraps(ask)
    def shared(path: str) -> T:
        answers: dict[object, T] = getattr(_batch, "answers", {})
        if (ask, path) not in answers:
            answers[ask, path] = ask(path)
        return answers[ask, path]

    return shared
