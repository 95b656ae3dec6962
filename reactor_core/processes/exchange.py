"""Writes a child's input and collects its output. It uses callbacks only, as a task would cost more."""

import asyncio
import os
from enum import Enum, auto

from reactor_core.processes.child import ChildProcess
from reactor_core.timeouts import Countdown

_READ_SIZE = 64 * 1024


class EndReason(Enum):
    """Why the wait for a child ended."""

    EXITED = auto()
    TIMED_OUT = auto()
    OVERFLOWED = auto()


class PipeExchange:
    """The input and output of one command. `limit` caps the bytes of stdout and stderr together."""

    def __init__(self, child: ChildProcess, *, stdin: bytes, limit: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._child = child
        self._unsent = memoryview(stdin)
        self._bytes_left = limit
        self._ended: asyncio.Future[EndReason] = self._loop.create_future()
        self.stdout, self.stderr = bytearray(), bytearray()
        self._reading = {child.stdout: self.stdout, child.stderr: self.stderr}

    async def finish(self, timeout: float) -> EndReason:
        """Waits for the child to exit, not for its pipes to close: a background process may hold them."""
        for fd in self._reading:
            os.set_blocking(fd, False)
            self._loop.add_reader(fd, self._read, fd)
        os.set_blocking(self._child.stdin, False)
        self._write()
        if self._unsent:
            self._loop.add_writer(self._child.stdin, self._write)
        self._child.exited.add_done_callback(self._on_exit)
        countdown = Countdown(timeout, lambda: self._end(EndReason.TIMED_OUT))
        countdown.start()
        try:
            return await self._ended
        finally:
            countdown.stop()

    def _write(self) -> None:
        try:
            if self._unsent:
                self._unsent = self._unsent[os.write(self._child.stdin, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # a command need not read its input
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._child.close(self._child.stdin)

    def _read(self, fd: int) -> bool:
        """Reads once, and returns whether there may be more to read."""
        try:
            data = os.read(fd, _READ_SIZE)
        except BlockingIOError:
            return False
        self._bytes_left -= len(data)
        if data and self._bytes_left >= 0:
            self._reading[fd] += data
            return True
        del self._reading[fd]
        self._child.close(fd)
        if data:
            self._end(EndReason.OVERFLOWED)
        return False

    def _on_exit(self, _: object) -> None:
        if self._ended.done():
            return
        for fd in tuple(self._reading):
            while self._read(fd):
                pass
        self._end(EndReason.EXITED)

    def _end(self, reason: EndReason) -> None:
        if not self._ended.done():
            self._ended.set_result(reason)
