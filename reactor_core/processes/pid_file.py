"""The list of running children, kept in a file so that they can be ended after the daemon has died.

The file is mapped into memory, so an entry costs no system call. The daemon holds a lock on it. If
another process can lock the file, the daemon is dead.
"""

import fcntl
import mmap
import os
import struct
import time
from dataclasses import dataclass
from pathlib import Path

MARKER = "REACTOR_CHILD"
_SLOT = struct.Struct("=QQd")  # serial number (0: free), process id, start time
_INITIAL_SLOTS = 128


@dataclass(slots=True)
class PidEntry:
    """One child in a PID file."""

    marker: str  # the value of MARKER in the environment of the child and its descendants
    slot: int  # the offset in the file
    pid: int
    started: float


class PidFile:
    """One daemon's list of its running children. It is a new file in the given folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._name = os.urandom(8).hex()
        self.path = folder / self._name
        self._serial = 0
        self._free: list[int] = []
        self._size = 0
        self._file = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._grow()
        except OSError:
            self.path.unlink()
            os.close(self._file)
            raise

    def add(self) -> PidEntry:
        """Call this before the child starts, so that it never runs without being listed."""
        if not self._free:
            self._grow()
        self._serial += 1
        entry = PidEntry(
            marker=f"{self._name}.{self._serial}", slot=self._free.pop(), pid=0, started=time.time()
        )
        _SLOT.pack_into(self._slots, entry.slot, self._serial, 0, entry.started)
        return entry

    def set_pid(self, entry: PidEntry, pid: int) -> None:
        entry.pid = pid
        _SLOT.pack_into(self._slots, entry.slot, self._serial, pid, entry.started)

    def remove(self, entry: PidEntry) -> None:
        if not self._slots.closed:
            _SLOT.pack_into(self._slots, entry.slot, 0, 0, 0)
            self._free.append(entry.slot)

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
        self._slots.close()
        os.close(self._file)

    def _grow(self) -> None:
        size = self._size * 2 or _INITIAL_SLOTS * _SLOT.size
        # Written out, not sparse: on a full disk, a store into a hole would kill the daemon.
        while (written := os.fstat(self._file).st_size) < size:
            os.write(self._file, bytes(size - written))
        self._slots = mmap.mmap(self._file, size)
        self._free += range(self._size, size, _SLOT.size)
        self._size = size


def parse_entries(file_name: str, data: bytes) -> list[PidEntry]:
    """The children that the contents of a PID file list. An incomplete last slot is ignored."""
    slots = _SLOT.iter_unpack(data[: len(data) - len(data) % _SLOT.size])
    return [
        PidEntry(marker=f"{file_name}.{serial}", slot=0, pid=pid, started=started)
        for serial, pid, started in slots
        if serial
    ]
