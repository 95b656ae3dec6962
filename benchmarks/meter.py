"""Takes the figures of a wide workload, each with the event loop's longest stall meanwhile."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Awaitable
from subprocess import PIPE

from benchmarks.bench import PROGRAMS, expect
from benchmarks.daemon import Daemon
from benchmarks.results import Measurement, Scaling, Unit


class Meter:
    """One row of the report. `counting` is what its sizes count."""

    def __init__(
        self,
        work: str,
        counting: str,
        unit: Unit,
        *,
        fair_growth: float = 1,
        limit: float | None = None,
        may_stall: bool = False,
    ) -> None:
        self._counting = counting
        self._trials: list[Measurement] = []
        self._values: dict[int, list[float]] = defaultdict(list)
        self._stalls: dict[int, list[float]] = defaultdict(list)
        self.row = Scaling(work, unit, self._trials, fair_growth, limit, may_stall)

    def note(self, size: int, value: float) -> None:
        if size not in self._values:
            self._trials.append(
                Measurement(f"{size:,} {self._counting}", self._values[size], self._stalls[size])
            )
        self._values[size].append(value)

    async def take(self, daemon: Daemon, size: int, figure: Awaitable[float]) -> None:
        # A process of its own, so that it sees the daemon's pauses and not the load's.
        command = [sys.executable, "-S", str(PROGRAMS / "stall_probe.py"), str(daemon.port)]
        probe = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        try:
            assert probe.stdout
            await probe.stdout.readline()
            async with daemon.profiled(f"{self.row.work} {size}"):
                self.note(size, await figure)
        finally:
            stall, _ = await probe.communicate(b"\n")
        expect("the stall probe's exit status", probe.returncode, 0)
        self._stalls[size].append(float(stall))


async def per_second(count: int, seconds: Awaitable[float]) -> float:
    return count / await seconds


async def in_milliseconds(seconds: Awaitable[float]) -> float:
    return await seconds * 1000
