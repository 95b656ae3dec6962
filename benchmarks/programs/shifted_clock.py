"""Runs a Python module with clocks that another process can move. The machine's own clock is not touched.

Usage: shifted_clock.py FILE python -m MODULE [ARGUMENT ...]
"""

import mmap
import runpy
import sys
import time
from pathlib import Path

_WALL, _SLEPT = range(2)


class ShiftedClock:
    """Two shifts in a file, which both processes map. They last through a restart of the program."""

    def __init__(self, path: Path) -> None:
        self.prefix = (sys.executable, "-P", __file__, str(path))
        """Goes before the command that is to see this clock."""
        with path.open("a+b") as file:
            file.truncate(16)
            self._shifts = memoryview(mmap.mmap(file.fileno(), 16)).cast("d")

    def shift(self, seconds: float) -> None:
        """Sets the wall clock ahead of the right time, or behind it. Zero makes it right again."""
        self._shifts[_WALL] = seconds

    def sleep(self, seconds: float) -> None:
        """Lets time pass at once, as for a laptop that sleeps: only `time.monotonic` does not count it."""
        self._shifts[_SLEPT] += seconds

    def install(self) -> None:
        shifts, wall, read = self._shifts, time.time, time.clock_gettime
        time.time = lambda: wall() + shifts[_WALL] + shifts[_SLEPT]
        time.time_ns = lambda: int(time.time() * 1e9)
        time.clock_gettime = lambda clock: read(clock) + shifts[_SLEPT]


if __name__ == "__main__":
    _, file, _, _, *sys.argv = sys.argv
    ShiftedClock(Path(file)).install()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
