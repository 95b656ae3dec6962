"""What the daemon costs before any work comes: time to start, memory, and idle processor time."""

import asyncio
from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.peers import ansible_rulebook, go_webhook, node_red
from benchmarks.results import Comparison, Unit, compare
from benchmarks.server import Serve, Setup

_MANY = 10_000


async def start(bench: Bench) -> list[Comparison]:
    """from launch to the first accepted event, and memory then, with 1 and with 10,000 rules"""
    rows: list[Comparison] = []
    for rules, label in ((1, "1 rule"), (_MANY, f"{_MANY:,} rules")):
        serves: list[Serve] = [partial(daemon.serve, profile_as=f"start {rules}")]
        if bench.peers:
            serves += [node_red.serve, go_webhook.serve, *([ansible_rulebook.serve] if rules == 1 else [])]
        seconds: dict[str, list[float]] = {}
        memory: dict[str, list[float]] = {}
        for serve in serves if rules == 1 else ():
            async with serve(bench, Setup()):  # Fills the file cache and the bytecode caches.
                pass
        for _ in bench.rounds:
            for serve in serves:
                async with serve(bench, Setup(rules)) as server:
                    await asyncio.sleep(0.5)
                    seconds.setdefault(server.name, []).append(server.seconds_to_ready)
                    memory.setdefault(server.name, []).append(server.child.mebibytes())
        rows += compare(f"start to ready, {label}", Unit.SECONDS, seconds, {"Node-RED": 1})
        rows += compare(f"memory when ready, {label}", Unit.MEBIBYTES, memory, {"Node-RED": 1})
    return rows


async def idle(bench: Bench) -> list[Comparison]:
    """memory at rest with 1 rule, and processor time at rest with 10,000"""
    seconds = bench.pick(8, quick=3)
    leap_days = [
        {
            "name": f"job-{number}",
            "source": {"kind": "cron", "cron": f"{number % 60} {number // 60 % 60} {number // 3600} 29 2 *"},
            "actions": daemon.LOG,
        }
        for number in range(_MANY // 2)
    ]
    async with (
        daemon.serve(bench, Setup()) as small,
        daemon.start(bench, [*daemon.repo_rules(Setup(_MANY // 2)), *leap_days]) as large,
    ):
        await asyncio.sleep(2)
        shares, memory = [], []
        for _ in bench.rounds:
            async with large.profiled("idle"):
                before = large.child.cpu_seconds()
                await asyncio.sleep(seconds)
                shares.append((large.child.cpu_seconds() - before) / seconds * 100)
            memory.append(small.child.mebibytes())
    return [
        Comparison("memory at rest, 1 rule", Unit.MEBIBYTES, memory, limit=80),
        Comparison(f"{_MANY:,} idle rules, half webhook and half cron", Unit.CORE, shares, limit=0.5),
    ]
