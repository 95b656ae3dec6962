"""Ten minutes of mixed load: memory, descriptors and threads stay flat, and the database in its cap.

python -m benchmarks.soak [--minutes 10]
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.bench import Bench, expect
from benchmarks.daemon import LOG, ON_HOOK, PARALLEL, Daemon, Rule, equals, start
from benchmarks.load import deliver
from benchmarks.server import NO_REPO, event_body
from benchmarks.sink import Sink, open_sink
from benchmarks.wire import connect

_CAP_MIB = 64
_SAMPLES = 10
_SENDERS, _PAUSE = 8, 0.015
_REPOS = (*[NO_REPO] * 10, *["log"] * 6, "post", "post", "keyed", "shell")


class Sample(NamedTuple):
    seconds: int
    events: int
    memory_mib: int
    descriptors: int
    threads: int
    database_mib: int


def _rules(url: str) -> list[Rule]:
    def on(repo: str, actions: object, *more: Rule, **keys: object) -> Rule:
        conditions = [equals("$.repo", repo), *more]
        return {"name": repo, "source": ON_HOOK, "conditions": conditions, "actions": actions, **keys}

    changed = {"field": "$.n", "op": "changed"}
    sources = {
        "cron": {"kind": "cron", "cron": "* * * * * *"},
        "poll": {"kind": "http-poll", "url": url, "every": "200ms"},
        "command": {"kind": "command", "run": "date", "every": "200ms"},
        "file": {"kind": "file-watch", "path": "watched.txt"},
    }
    return [
        on("log", LOG, guards=PARALLEL),
        on("post", [{"kind": "webhook", "url": url}], guards=PARALLEL),
        on("shell", [{"kind": "shell", "run": "true"}]),
        on("keyed", LOG, changed, key="$.host", guards={"cooldown": "5s"}),
        *({"name": name, "source": source, "actions": LOG} for name, source in sources.items()),
    ]


async def _send(daemon: Daemon, sender: int, end: float) -> None:
    async with connect(daemon.port) as connection:
        number = sender
        while time.monotonic() < end:
            number += 1
            body = event_body(_REPOS[number % len(_REPOS)], n=number, host=number % 997)
            await deliver(daemon, connection, daemon.post(body))
            await asyncio.sleep(_PAUSE)


async def _observe(daemon: Daemon, sink: Sink, seconds: float) -> list[Sample]:
    process, began, samples = psutil.Process(daemon.child.process.pid), time.monotonic(), []
    for number in range(1, _SAMPLES + 1):
        while time.monotonic() < began + seconds * number / _SAMPLES:
            (daemon.folder / "rules/watched.txt").write_text(str(time.time()))
            await daemon.api("runs")
            sink.arrivals.clear()
            await asyncio.sleep(0.5)
        samples.append(
            Sample(
                round(time.monotonic() - began),
                daemon.answers[202],
                process.memory_info().rss >> 20,
                process.num_fds(),
                process.num_threads(),
                daemon.home.database.stat().st_size >> 20,
            )
        )
        print("| " + " | ".join(f"{value:,}" for value in samples[-1]) + " |", flush=True)
    return samples


async def soak(scratch: Path, seconds: float) -> None:
    print(f"| {' | '.join(Sample._fields)} |\n|{' ---: |' * len(Sample._fields)}")
    cap = {"REACTOR_LIMITS__HISTORY_SIZE": f"{_CAP_MIB}MiB"}
    async with (
        open_sink() as sink,
        start(Bench(scratch, scratch, scratch), _rules(sink.url), env=cap) as daemon,
    ):
        end = time.monotonic() + seconds
        senders = (_send(daemon, sender, end) for sender in range(_SENDERS))
        samples, *_ = await asyncio.gather(_observe(daemon, sink, seconds), *senders)
    assert samples
    warm, last = samples[_SAMPLES // 3], samples[-1]
    expect("the database stays within its cap", max(each.database_mib for each in samples) <= _CAP_MIB, True)
    expect("memory is flat", last.memory_mib <= warm.memory_mib * 1.05, True)
    expect("descriptors are flat", last.descriptors <= warm.descriptors + 16, True)
    expect("threads are flat", last.threads <= warm.threads + 4, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(soak(Path(scratch), parser.parse_args().minutes * 60))


if __name__ == "__main__":
    main()
