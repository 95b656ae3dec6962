"""Many schedules due in the same second."""

from datetime import UTC, datetime
from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench, expect
from benchmarks.burst import sleep_until, with_lead
from benchmarks.peers import apscheduler, huey
from benchmarks.results import Comparison, Unit, compare


async def _burst(bench: Bench, jobs: int, due: int) -> float:
    daily = f"{datetime.fromtimestamp(due, UTC):%-S %-M %-H} * * *"
    source = {"kind": "cron", "cron": daily, "timezone": "UTC"}
    rules = ({"name": f"job-{number}", "source": source, "actions": daemon.LOG} for number in range(jobs))
    async with daemon.start(bench, rules) as reactor:
        async with reactor.profiled("cron"):
            await sleep_until(due)
            await reactor.until_finished(jobs)
        reactor.confirm_succeeded(jobs)
        # The action's own line, as with the peers: the run's `started_at` is earlier.
        lines = reactor.logged("action.log")
        expect("rules that acted", len({line["rule"] for line in lines}), jobs)
        return max(datetime.fromisoformat(line["time"]).timestamp() for line in lines) - due


async def cron(bench: Bench) -> list[Comparison]:
    """10,000 cron rules due in one second: the time until the last one starts"""
    jobs = bench.pick(10_000, quick=2000)
    # Each with the jobs a second that it can be expected to set up.
    schedulers = [("Reactor", _burst, 4000)]
    if bench.peers:
        schedulers += [(huey.NAME, huey.burst, 1500), (apscheduler.NAME, apscheduler.burst, 1200)]
    times: dict[str, list[float]] = {}
    for _ in bench.rounds:
        for name, burst, pace in schedulers:
            times.setdefault(name, []).append(await with_lead(2 + jobs / pace, partial(burst, bench, jobs)))
    return compare(f"{jobs:,} cron rules due at once: the last starts", Unit.SECONDS, times, {huey.NAME: 2})
