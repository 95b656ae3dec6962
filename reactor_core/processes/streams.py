"""A long-lived child, with asyncio streams on its pipes."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import dataclass

from reactor_core.processes.child import ChildProcess

_MAX_STDERR_SIZE = 64 * 1024


@dataclass(frozen=True, slots=True)
class StreamingChild:
    """A running child that the caller talks to through streams. `Processes.open` makes one."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    _process: ChildProcess

    @property
    def pid(self) -> int:
        return self._process.entry.pid

    async def wait(self) -> int:
        await asyncio.shield(self._process.exited)
        return self._process.exit_code()

    async def keep_stderr(self, kept: bytearray) -> None:
        """Reads all of stderr, so that the child never waits on a full pipe, and keeps the last part."""
        while chunk := await self.stderr.read(_MAX_STDERR_SIZE):
            kept += chunk
            del kept[:-_MAX_STDERR_SIZE]


async def connect(process: ChildProcess, line_limit: int, transports: ExitStack) -> StreamingChild:
    loop = asyncio.get_running_loop()

    async def reader(fd: int) -> asyncio.StreamReader:
        stream = asyncio.StreamReader(line_limit)
        pipe = os.fdopen(process.detach(fd), "rb", 0)
        transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), pipe)
        transports.callback(transport.close)
        return stream

    stdout, stderr = await reader(process.stdout), await reader(process.stderr)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()),
        os.fdopen(process.detach(process.stdin), "wb", 0),
    )
    transports.callback(transport.close)
    return StreamingChild(asyncio.StreamWriter(transport, protocol, None, loop), stdout, stderr, process)
