"""Many schedules due in the same second."""

from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.burst import with_lead
from benchmarks.peers import apscheduler, huey
from benchmarks.results import Comparison, Unit, compare


async def cron(bench: Bench) -> list[Comparison]:
    """10,000 cron rules due in one second: the time until the last one starts"""
    jobs = bench.pick(10_000, quick=2000)
    # Each with the jobs a second that it can be expected to set up.
    schedulers = [("Reactor", daemon.burst, 4000)]
    if bench.peers:
        schedulers += [(huey.NAME, huey.burst, 1500), (apscheduler.NAME, apscheduler.burst, 1200)]
    times: dict[str, list[float]] = {}
    for _ in bench.rounds:
        for name, burst, pace in schedulers:
            times.setdefault(name, []).append(await with_lead(2 + jobs / pace, partial(burst, bench, jobs)))
    return compare(f"{jobs:,} cron rules due at once: the last starts", Unit.SECONDS, times, {huey.NAME: 2})
