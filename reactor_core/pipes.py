"""Reads a file that may turn out to be a pipe, without waiting for ever."""

import errno
import os
import select
import stat
import time
from pathlib import Path


def read_file(path: Path, max_size: int, *, pipe_time: float = 0) -> bytes:
    """At most `max_size` bytes. A pipe must have a writer, which must finish within `pipe_time`."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(max_size)
        data, deadline, poll = bytearray(), time.monotonic() + pipe_time, select.poll()
        poll.register(file, select.POLLIN)
        while (chunk := file.read(max_size - len(data))) != b"":
            if chunk:
                data += chunk
            elif not poll.poll(max(0, deadline - time.monotonic()) * 1000):
                raise OSError(errno.ETIMEDOUT, "it is a pipe whose writer does not finish; use a file")
        if not data and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.ENXIO, "it is a pipe that nothing writes to; use a file")
        return bytes(data)
