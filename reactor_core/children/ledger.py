"""The list of running children, kept in a file so that they can be ended after the daemon's death.

The file is mapped into memory, so an entry costs no system call. Its owner holds a lock on it: a
ledger that can be locked is a dead daemon's. Run as a program, this module clears such ledgers.
"""

import fcntl
import mmap
import os
import struct
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MARKER = "REACTOR_CHILD"
_SLOT = struct.Struct("=QQd")  # serial number (0: free), process id, start time
_FIRST_SLOTS = 128
# A shell costs next to no memory while it waits for the daemon's end of the pipe to close.
_GUARD = 'read -r _; exec "$@"'


@dataclass(slots=True)
class Entry:
    marker: str
    slot: int
    pid: int
    started: float


class Ledger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._name = os.urandom(8).hex()
        self._path = folder / self._name
        self._serial = 0
        self._free: list[int] = []
        self._size = 0
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._grow()
            self._guard = _start_guard(self._path)
        except OSError:
            self._path.unlink()
            os.close(self._file)
            raise

    def add(self) -> Entry:
        """Comes before the child starts, so that there is no moment at which it is unlisted."""
        if not self._free:
            self._grow()
        self._serial += 1
        entry = Entry(f"{self._name}.{self._serial}", self._free.pop(), 0, time.time())
        _SLOT.pack_into(self._slots, entry.slot, self._serial, 0, entry.started)
        return entry

    def set_pid(self, entry: Entry, pid: int) -> None:
        entry.pid = pid
        _SLOT.pack_into(self._slots, entry.slot, self._serial, pid, entry.started)

    def remove(self, entry: Entry) -> None:
        if not self._slots.closed:
            _SLOT.pack_into(self._slots, entry.slot, 0, 0, 0)
            self._free.append(entry.slot)

    def close(self) -> None:
        with self._guard:
            self._guard.kill()
        self._path.unlink(missing_ok=True)
        self._slots.close()
        os.close(self._file)

    def _grow(self) -> None:
        size = self._size * 2 or _FIRST_SLOTS * _SLOT.size
        # Written out, not sparse: on a full disk, a store into a hole would kill the daemon.
        while (written := os.fstat(self._file).st_size) < size:
            os.write(self._file, bytes(size - written))
        self._slots = mmap.mmap(self._file, size)
        self._free += range(self._size, size, _SLOT.size)
        self._size = size


def _start_guard(ledger: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "reactor-guard", sys.executable, "-m", __name__, ledger.absolute()],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])},
        start_new_session=True,
    )


def clear_if_abandoned(ledger: Path, *, wait: bool = False) -> None:
    """Ends the children in a dead daemon's ledger, and removes it."""
    with suppress(FileNotFoundError, BlockingIOError), ledger.open("rb") as file:
        # Shared, so that the guard and the next daemon each see the work through.
        fcntl.flock(file, fcntl.LOCK_SH if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
        data = file.read()
        slots = _SLOT.iter_unpack(data[: len(data) - len(data) % _SLOT.size])
        if entries := [Entry(f"{ledger.name}.{n}", 0, pid, started) for n, pid, started in slots if n]:
            from reactor_core.children.trees import end_orphans

            end_orphans(entries)
        if data:  # an empty one may be a moment away from being locked
            ledger.unlink()


if __name__ == "__main__":
    clear_if_abandoned(Path(sys.argv[1]), wait=True)
