"""What one run of the benchmarks was asked for, and the checks that every workload shares."""

import asyncio
import tempfile
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "benchmarks" / "programs"
PATIENCE = 120.0


class Invalid(Exception):
    """No honest figure can be given: a count is wrong, or something failed or is missing."""


class Skipped(Exception):
    """An optional input is absent."""


@dataclass(frozen=True)
class Bench:
    scratch: Path
    cache: Path
    deliveries: Path
    quick: bool = False
    peers: bool = True
    profiles: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for each daemon, and for huey."""

    @property
    def rounds(self) -> range:
        return range(self.pick(3, quick=1))

    def pick(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def sizes(self, usual: int) -> tuple[int, int]:
        """That size and ten times it. A quick run takes a tenth of each."""
        return self.pick((usual, usual * 10), quick=(usual // 10, usual))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Invalid(f"{what}: expected {wanted}, found {found}")


async def until(what: str, holds: Callable[[], Awaitable[bool]], every: float = 0.005) -> None:
    deadline = time.monotonic() + PATIENCE
    while not await holds():
        if time.monotonic() > deadline:
            raise Invalid(f"gave up after {PATIENCE:g} s of waiting for {what}")
        await asyncio.sleep(every)


async def reach(what: str, count: Callable[[], Awaitable[int]], wanted: int, every: float = 0.01) -> None:
    """Waits for a count, which must then be exactly right."""

    async def reached() -> bool:
        return await count() >= wanted

    await until(f"{wanted:,} {what}", reached, every)
    expect(what, await count(), wanted)


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began
