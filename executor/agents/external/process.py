"""Starts and stops an external agent's process, and exchanges JSON-RPC lines with it."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from os import EX_TEMPFAIL
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel

from executor.excerpt import excerpt
from reactor_core.errors import Failure, InvalidInput, Repairable, Transient
from reactor_core.parsing.json_text import dump, parse
from reactor_core.processes import StreamingChild
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services

_MAX_STDERR_LENGTH = 1200
_EXIT_TIMEOUT = 3


Abort = Callable[[Exception], None]


@dataclass(frozen=True, slots=True, kw_only=True)
class LaunchPlan:
    """How to start an agent's process."""

    name: str
    """What messages call the agent."""
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    sandbox: Sandbox | None


class AgentProcess:
    """A running agent. Each line on its standard input and output is one JSON-RPC message."""

    def __init__(self, name: str, child: StreamingChild, services: Services) -> None:
        self.name = name
        self._child = child
        self._services = services
        self._stderr = bytearray()
        self._stderr_ended = anyio.Event()
        self._overflowed = False

    async def send(self, message: dict[str, Any]) -> None:
        # `receive` reports a dead agent, once it has read all that the agent wrote.
        with suppress(ConnectionError):
            if not self._child.stdin.is_closing():
                self._child.stdin.write(dump(message) + b"\n")
                await self._child.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """The next message, or None if there will be no more. Banners and log lines are skipped."""
        while True:
            await anyio.lowlevel.checkpoint()  # buffered lines are read without a pause
            try:
                line = await self._child.stdout.readline()
            except ValueError:
                self._overflowed = True
                return None
            if not line:
                return None
            with suppress(InvalidInput):
                if isinstance(message := parse(line), dict):
                    return message

    async def close(self) -> None:
        self._child.stdin.close()

    async def shut_down(self) -> None:
        """Gives the agent a moment to save its session and exit."""
        await self.close()
        with anyio.move_on_after(_EXIT_TIMEOUT):
            await self._child.wait()

    async def exit_failure(self) -> Failure:
        """Explains why the agent stopped answering. Call it after `receive` has returned None."""
        if self._overflowed:
            limit = self._services.limits.body_size.human_readable()
            return Repairable(f"{self.name} sent a message of more than {limit}; raise limits.body_size")
        code = None
        with anyio.move_on_after(_EXIT_TIMEOUT):
            code = await self._child.wait()
            await self._stderr_ended.wait()
        ending = "closed its output" if code is None else f"exited with code {code}"
        stderr = excerpt(
            self._stderr.decode(errors="replace").strip(), self._services.environment, _MAX_STDERR_LENGTH
        )
        message = f"{self.name} {ending} before it had answered" + (f": {stderr}" if stderr else "")
        return Transient(message) if code == EX_TEMPFAIL else Repairable(message)

    async def keep_stderr(self) -> None:
        await self._child.keep_stderr(self._stderr)
        self._stderr_ended.set()


@asynccontextmanager
async def start_agent(launch: LaunchPlan, services: Services) -> AsyncIterator[AgentProcess]:
    """Starts the agent. When the block ends, so do the agent and all processes that it started."""
    opening = services.processes.open(launch.argv, cwd=launch.cwd, env=launch.env, sandbox=launch.sandbox)
    try:
        async with opening as child, anyio.create_task_group() as tasks:
            process = AgentProcess(launch.name, child, services)
            tasks.start_soon(process.keep_stderr)
            yield process
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


@contextmanager
def abortable() -> Iterator[Abort]:
    """Lets another task, such as a server's request handler, end the block with an error.

    Calling the yielded function cancels the block, which then raises the first error given.
    """
    reasons: list[Exception] = []

    def abort(reason: Exception) -> None:
        reasons.append(reason)
        scope.cancel()

    with anyio.CancelScope() as scope:
        yield abort
    if reasons:
        raise reasons[0]
