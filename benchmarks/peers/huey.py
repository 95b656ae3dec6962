"""huey on SQLite. It has no HTTP side, so a second process hands it tasks directly."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import PROGRAMS, Bench
from benchmarks.burst import last_start, sleep_until
from benchmarks.children import Child, output_of, spawn
from benchmarks.peers.install import python_program
from benchmarks.server import event_body

NAME = "huey"
# As it ships, an idle worker backs off to one look in ten seconds. More workers than one are no faster.
_OPTIONS = ("--quiet", "--no-periodic", "--delay", 0.01, "--max-delay", 0.02)


async def _enqueue(bench: Bench, consumer: Child, count: int, body: str, *due: int) -> float:
    """Gives the time at which the first task was handed over."""
    command = [python_program(bench.cache), PROGRAMS / "huey_tasks.py", count, body, *due]
    return float(await output_of(command, consumer.output.parent, {**os.environ, **bench.env}))


@asynccontextmanager
async def _consumer(bench: Bench) -> AsyncIterator[Child]:
    """It has run one task by the time it is given."""
    folder, python = bench.folder(), python_program(bench.cache)
    await output_of([python, PROGRAMS / "huey_tasks.py", 1, "{}"], folder)
    command = [python, "-m", "huey.bin.huey_consumer", "huey_tasks.huey", *_OPTIONS]
    with spawn(command, folder, {**os.environ, **bench.env, "PYTHONPATH": str(PROGRAMS)}) as child:
        await last_start(child, 1)
        yield child


async def tasks_a_second(bench: Bench, count: int) -> float:
    async with _consumer(bench) as consumer:
        began = await _enqueue(bench, consumer, count, event_body("r0").decode())
        return count / (await last_start(consumer, count + 1) - began)


async def burst(bench: Bench, jobs: int, due: int) -> float:
    async with _consumer(bench) as consumer:
        await _enqueue(bench, consumer, jobs, "{}", due)
        await sleep_until(due)
        return await last_start(consumer, jobs + 1) - due
