"""A long-lived child, with asyncio streams on its pipes."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import dataclass

from reactor_core.children.running import Running

_KEPT_STDERR = 64 * 1024


@dataclass(frozen=True, slots=True)
class Child:
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    _running: Running

    @property
    def pid(self) -> int:
        return self._running.entry.pid

    async def wait(self) -> int:
        await asyncio.shield(self._running.exited)
        return self._running.exit_code()

    async def keep_stderr(self, kept: bytearray) -> None:
        """Reads until it closes, so that the child never waits on a full pipe, and keeps the end."""
        while chunk := await self.stderr.read(_KEPT_STDERR):
            kept += chunk
            del kept[:-_KEPT_STDERR]


async def connect(running: Running, line_limit: int, transports: ExitStack) -> Child:
    loop = asyncio.get_running_loop()

    async def reader(end: int) -> asyncio.StreamReader:
        stream = asyncio.StreamReader(line_limit)
        pipe = os.fdopen(running.hand_over(end), "rb", 0)
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), pipe)
        transports.callback(transport.close)
        return stream

    stdout, stderr = await reader(running.stdout), await reader(running.stderr)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()),
        os.fdopen(running.hand_over(running.stdin), "wb", 0),
    )
    transports.callback(transport.close)
    return Child(asyncio.StreamWriter(transport, protocol, None, loop), stdout, stderr, running)
