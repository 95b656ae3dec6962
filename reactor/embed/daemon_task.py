"""Runs the daemon in a task of its own, so that the host's code is never inside its task groups."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from contextvars import copy_context
from pathlib import Path
from typing import Any, TypeVar

import anyio
import sniffio

from reactor.runtime import Runtime
from reactor_core.errors import Conflict

T = TypeVar("T")

# The home's lock belongs to the whole process: a second claim would pass, and its end would lift the first.
_open_homes: dict[Path, "DaemonTask"] = {}


class DaemonTask:
    """The asyncio task in which one embedded daemon runs, from its start to its stop."""

    def __init__(self, home: Path, daemon: AbstractAsyncContextManager[Runtime]) -> None:
        if _open_homes.setdefault(home, self) is not self:
            raise Conflict(f"this program has {home} open already; use that Reactor, or another home")
        self._runtime: Runtime | None = None
        self._awaited: set[asyncio.Future[Any]] = set()
        self._started = asyncio.Event()
        self._stopping = asyncio.Event()
        # As `anyio.run` does. Without it, anyio finds no event loop in the callback of a timer.
        self._context = copy_context()
        self._context.run(sniffio.current_async_library_cvar.set, "asyncio")
        self._task = asyncio.create_task(self._serve(daemon), name="reactor", context=self._context.copy())
        self._task.add_done_callback(lambda _: self._on_task_done(home))

    @property
    def runtime(self) -> Runtime:
        if self._runtime is None or self._task.done():
            raise self._stopped_error()
        return self._runtime

    async def started(self) -> None:
        try:
            await self._started.wait()
        except asyncio.CancelledError:
            await self.stop()
            raise
        if self._task.done():
            self._task.result()

    async def stop(self) -> None:
        """Always waits for the end. Being cancelled meanwhile only ends the wait for running work."""
        self._stopping.set()
        cancelled = None
        with anyio.CancelScope(shield=True):  # An anyio host would cancel again at every await.
            while not self._task.done():
                try:
                    await asyncio.wait([self._task])
                except asyncio.CancelledError as error:
                    cancelled = error
                    if self._runtime:
                        self._runtime.runner.interrupt_all()
        if cancelled:
            raise cancelled
        self._task.result()

    async def run(self, work: Callable[[Runtime], Awaitable[T]]) -> T:
        """A task of the daemon does the work, so that a caller who is cancelled leaves nothing half done."""
        runtime = self.runtime
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        async def run_work() -> None:
            try:
                result = await work(runtime)
                if not outcome.done():
                    outcome.set_result(result)
            except Exception as error:
                if not outcome.done():
                    outcome.set_exception(error)

        self._context.run(runtime.tasks.start_soon, run_work)
        return await self.wait_for(outcome)

    async def wait_for(self, outcome: asyncio.Future[T]) -> T:
        """Raises `Conflict` if the daemon ends first."""
        self._awaited.add(outcome)
        try:
            return await outcome
        finally:
            self._awaited.remove(outcome)

    async def _serve(self, daemon: AbstractAsyncContextManager[Runtime]) -> None:
        async with daemon as runtime:
            self._runtime = runtime
            self._started.set()
            try:
                await self._stopping.wait()
                # An action of the host's may still call back, while running work finishes.
                runtime.feeds.stop()
                await runtime.runner.drain(runtime.settings.drain_time)
            finally:
                self._runtime = None

    def _on_task_done(self, home: Path) -> None:
        del _open_homes[home]
        self._started.set()
        for outcome in self._awaited:
            if not outcome.done():
                outcome.set_exception(self._stopped_error())

    def _stopped_error(self) -> Conflict:
        error = Conflict("this Reactor has stopped; use it inside its `async with` block")
        if self._task.done() and not self._task.cancelled():
            error.__cause__ = self._task.exception()
        return error
