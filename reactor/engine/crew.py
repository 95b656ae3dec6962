"""Tasks that take one job after another, since starting a task costs a tenth of a simple run."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from anyio.abc import TaskGroup

T = TypeVar("T")


class Crew(Generic[T]):
    """It grows to the most jobs that were ever under way at once."""

    def __init__(self, tasks: TaskGroup, work: Callable[[T], Awaitable[None]]) -> None:
        self._tasks = tasks
        self._work = work
        self._idle: list[asyncio.Future[T]] = []
        self._loop = asyncio.get_running_loop()

    def give(self, job: T) -> None:
        while self._idle:
            if not (waiting := self._idle.pop()).cancelled():
                waiting.set_result(job)
                return
        self._tasks.start_soon(self._serve, [job], name="crew")

    async def _serve(self, first: list[T]) -> None:
        # Nothing here keeps hold of a job that is done, which may be large.
        await self._work(first.pop())
        while True:
            await self._work(await self._next_job())

    def _next_job(self) -> asyncio.Future[T]:
        self._idle.append(waiting := self._loop.create_future())
        return waiting
