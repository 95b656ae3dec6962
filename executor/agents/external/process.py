"""An agent's process, which speaks JSON-RPC in lines on its standard streams."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from os import EX_TEMPFAIL
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel

from executor.excerpt import excerpt
from reactor_core.errors import Failure, InvalidInput, Repairable, Transient
from reactor_core.parsing.json_text import dump, parse
from reactor_core.processes import Child
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services

_SHOWN_STDERR = 1200
_EXIT_TIME = 3


@dataclass(frozen=True, slots=True)
class Launch:
    name: str
    """What messages call the agent."""
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    sandbox: Sandbox | None


class AgentProcess:
    def __init__(self, name: str, child: Child, services: Services) -> None:
        self.name = name
        self._child = child
        self._services = services
        self._stderr = bytearray()
        self._stderr_ended = anyio.Event()
        self._overflowed = False

    async def send(self, message: dict[str, Any]) -> None:
        # A dead agent is found out by `receive`, after what it had still written.
        with suppress(ConnectionError):
            if not self._child.stdin.is_closing():
                self._child.stdin.write(dump(message) + b"\n")
                await self._child.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """The next message, or None if there will be no more. Banners and log lines are passed over."""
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

    async def let_finish(self) -> None:
        """Gives the agent a moment to save its session and exit."""
        await self.close()
        with anyio.move_on_after(_EXIT_TIME):
            await self._child.wait()

    async def why_silent(self) -> Failure:
        """For when `receive` has given None."""
        if self._overflowed:
            limit = self._services.limits.body_size.human_readable()
            return Repairable(f"{self.name} sent a message of more than {limit}; raise limits.body_size")
        code = None
        with anyio.move_on_after(_EXIT_TIME):
            code = await self._child.wait()
            await self._stderr_ended.wait()
        ending = "closed its output" if code is None else f"exited with code {code}"
        said = excerpt(
            self._stderr.decode(errors="replace").strip(), self._services.environment, _SHOWN_STDERR
        )
        message = f"{self.name} {ending} before it had answered" + (f": {said}" if said else "")
        return Transient(message) if code == EX_TEMPFAIL else Repairable(message)

    async def keep_stderr(self) -> None:
        await self._child.keep_stderr(self._stderr)
        self._stderr_ended.set()


@asynccontextmanager
async def start_agent(launch: Launch, services: Services) -> AsyncIterator[AgentProcess]:
    """The agent and all that it started end with the block."""
    opening = services.processes.open(launch.argv, cwd=launch.cwd, env=launch.env, sandbox=launch.sandbox)
    try:
        async with opening as child, anyio.create_task_group() as tasks:
            process = AgentProcess(launch.name, child, services)
            tasks.start_soon(process.keep_stderr)
            yield process
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
