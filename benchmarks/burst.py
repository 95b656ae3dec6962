"""What the schedulers share: a due time that all jobs are ready for, and the times at which jobs began."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from benchmarks.bench import Invalid, T, reach
from benchmarks.children import Child


class TooLate(Exception):
    """The jobs were not all in place before they were due."""


async def sleep_until(due: int) -> None:
    if time.time() > due - 0.3:
        raise TooLate
    await asyncio.sleep(due - time.time())


async def with_lead(seconds: float, burst: Callable[[int], Awaitable[T]]) -> T:
    """Gives `burst` a due time that far ahead, and a later one if it cannot get ready."""
    for stretch in (1, 2, 4):
        try:
            return await burst(math.ceil(time.time() + seconds * stretch))
        except TooLate:
            continue
    raise Invalid(f"the jobs were not ready within {seconds * 4:g} s")


async def last_start(child: Child, jobs: int) -> float:
    """Waits for that many `started TIME` lines in the output."""

    async def started() -> int:
        child.require_alive()
        await asyncio.sleep(0.1)  # The lines carry their own times, so there is no hurry.
        return child.output.read_bytes().count(b"started ")

    await reach("started jobs", started, jobs)
    lines = child.output.read_text().splitlines()
    return max(float(line.split()[1]) for line in lines if line.startswith("started "))
