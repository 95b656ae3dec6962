"""Standard output and error for a daemon, which must never wait for their reader."""

import atexit
import io
import os
import select
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MAX_WAITING_SIZE = 4 * 1024 * 1024
_MAX_WAIT_AT_EXIT = 1.0


class QueuedOutput(io.RawIOBase):
    """A pipe, socket or terminal that a thread writes. While too much waits, further writes are dropped.

    The descriptor stays blocking, since other processes may share it.
    """

    def __init__(self, descriptor: int) -> None:
        self.on_drop: Callable[[int], None] = lambda lines: None
        self._descriptor = descriptor
        self._waiting: deque[bytes] = deque()
        self._size = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write_forever, name="output", daemon=True).start()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: "ReadableBuffer") -> int:
        chunk = bytes(data)
        with self._changed:
            if fits := self._size < _MAX_WAITING_SIZE:
                self._waiting.append(chunk)
                self._size += len(chunk)
                self._changed.notify_all()
        if not fits:
            self.on_drop(chunk.count(b"\n"))
        return len(chunk)

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, _MAX_WAIT_AT_EXIT)

    def _write_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = b"".join(self._waiting)
                self._waiting.clear()
            with suppress(OSError):  # The reader has gone.
                rest = memoryview(data)
                while rest:
                    select.select([], [self._descriptor], [])  # Its owner may have made it non-blocking.
                    with suppress(BlockingIOError):
                        rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()


def queue_standard_streams() -> list[QueuedOutput]:
    """Replaces `sys.stdout` and `sys.stderr`, unless they are files. A file has no reader to wait for."""
    outputs: dict[tuple[int, int], QueuedOutput] = {}
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            continue
        status = os.fstat(stream.fileno())
        if not (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode) or stream.isatty()):
            continue
        # One queue for one destination, so that the lines keep their order.
        if (output := outputs.get(place := (status.st_dev, status.st_ino))) is None:
            output = outputs[place] = QueuedOutput(stream.fileno())
            atexit.register(output.drain)
        queued = io.TextIOWrapper(output, stream.encoding, stream.errors, write_through=True)  # type: ignore[type-var]
        setattr(sys, name, queued)
    return list(outputs.values())
