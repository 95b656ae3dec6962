"""Feeds a child its input and gathers its output, on callbacks alone: a task would cost more."""

import asyncio
import os
from enum import Enum, auto

from reactor_core.children.running import Running

_CHUNK = 64 * 1024


class Ending(Enum):
    EXITED = auto()
    TIMED_OUT = auto()
    OVERFLOWED = auto()


class Exchange:
    def __init__(self, child: Running, stdin: bytes, limit: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._child = child
        self._unsent = memoryview(stdin)
        self._room = limit
        self._ending: asyncio.Future[Ending] = self._loop.create_future()
        self.stdout, self.stderr = bytearray(), bytearray()
        self._reading = {child.stdout: self.stdout, child.stderr: self.stderr}

    async def finish(self, timeout: float) -> Ending:
        """The child's exit ends it, not the end of its output, which a background process may hold open."""
        for end in self._reading:
            os.set_blocking(end, False)
            self._loop.add_reader(end, self._read, end)
        os.set_blocking(self._child.stdin, False)
        self._write()
        if self._unsent:
            self._loop.add_writer(self._child.stdin, self._write)
        self._child.exited.add_done_callback(self._on_exit)
        timer = self._loop.call_later(timeout, self._end, Ending.TIMED_OUT)
        try:
            return await self._ending
        finally:
            timer.cancel()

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

    def _read(self, end: int) -> bool:
        """Whether more may be waiting."""
        try:
            data = os.read(end, _CHUNK)
        except BlockingIOError:
            return False
        self._room -= len(data)
        if data and self._room >= 0:
            self._reading[end] += data
            return True
        del self._reading[end]
        self._child.close(end)
        if data:
            self._end(Ending.OVERFLOWED)
        return False

    def _on_exit(self, _: object) -> None:
        if self._ending.done():
            return
        for end in tuple(self._reading):
            while self._read(end):
                pass
        self._end(Ending.EXITED)

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)
