"""Kills the daemon at random moments under load from all five sources, then checks that nothing was lost.

python -m benchmarks.crash [--kills 200] [--seed 1]
"""

import argparse
import asyncio
import json
import random
import signal
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, expect, until
from benchmarks.children import spawn
from benchmarks.daemon import COMMAND, PARALLEL, Daemon, Rule, environment, rules_text
from benchmarks.sink import Sink, open_sink
from benchmarks.wire import ask, connect

_READERS = ("poll", "command", "file")
_RUNS_A_DAY = 5
# The first attempt holds a lock until it is killed, so a later one finds out whether it is still alive.
_LINGER = """
if [ {{ run.attempt }} = 1 ]; then exec flock {{ run.id }}.lock sleep 600; fi
flock -n {{ run.id }}.lock true || echo {{ run.id }} >> survivors
"""


def _rules(poll_url: str) -> list[Rule]:
    def hook(name: str, *commands: str, **keys: object) -> Rule:
        actions = [{"kind": "shell", "run": command} for command in commands]
        return {"name": name, "source": {"kind": "webhook"}, "actions": actions, "guards": PARALLEL, **keys}

    def reader(name: str, **source: object) -> Rule:
        return {
            "name": name,
            "source": source,
            "conditions": [{"field": "$.n", "op": "changed"}],
            "actions": [{"kind": "log", "text": "{{ previous.n }} {{ payload.n }}"}],
        }

    return [
        hook("steps", *(f"echo {{{{ run.id }}}} {n} >> steps; echo {{{{ payload.id }}}}" for n in (1, 2))),
        hook("linger", _LINGER),
        hook("risky", "echo {{ run.id }} >> risky", risk="high"),
        hook("cool", "true", guards={"cooldown": "1d", "on_cooldown": "skip"}),
        hook("capped", "true", guards={"budget": {"runs_per_day": _RUNS_A_DAY}}),
        reader("poll", kind="http-poll", url=poll_url, every="30ms"),
        reader("command", kind="command", run="cat counter.json", every="30ms"),
        reader("file", kind="file-watch", path="counter.json", settle="10ms"),
        {
            "name": "cron",
            "source": {"kind": "cron", "every": "50ms"},
            "guards": {"overlap": "queue"},
            "actions": [{"kind": "log", "text": "{{ payload.scheduled_at }}"}],
        },
    ]


class Ordeal:
    def __init__(self, bench: Bench, sink: Sink, seed: int) -> None:
        self._bench, self._sink, self._folder = bench, sink, bench.folder()
        self._chance = random.Random(seed)
        self._ids, self._counter = count(), 0
        self._acknowledged: list[int] = []
        self._unanswered: set[int] = set()
        self._runs: set[str] = set()
        self._approved: set[str] = set()
        self._finished_by: dict[str, int] = {}
        """For each run that was stored as succeeded at a kill, how many steps had been taken by then."""
        # A zone in which it is about noon, so that the budget's day does not turn.
        self._env = environment(self._folder) | {
            "REACTOR_TIMEZONE": f"Etc/GMT{time.gmtime().tm_hour - 12:+d}"
        }
        (self._folder / "rules.yaml").write_text(rules_text(_rules(sink.url)))
        self._advance()

    async def live_and_die(self) -> None:
        async with self._daemon() as daemon:
            if not self._runs:  # On a slow machine, every kill might come before the last guard is asked.
                await self._ask_guards(daemon)
            loads = [self._change(), self._ask_guards(daemon), *(self._deliver(daemon) for _ in range(4))]
            tasks = [asyncio.create_task(load) for load in loads]
            await asyncio.sleep(self._chance.choice([0.02, 0.2, 0.8]) * self._chance.random())
            daemon.child.stop(signal.SIGKILL)
            tasks[0].cancel()
            for task in tasks:
                with suppress(ConnectionError, asyncio.CancelledError):
                    await task
            taken = len(self._lines("steps"))
            with closing(sqlite3.connect(f"{daemon.home.database.as_uri()}?mode=ro", uri=True)) as stored:
                for (run,) in stored.execute("SELECT 'run-' || id FROM runs WHERE status = 'succeeded'"):
                    self._finished_by.setdefault(run, taken)

    async def judge(self) -> dict[str, int]:
        async with self._daemon() as daemon:
            for number in sorted(self._unanswered):
                await ask(daemon.port, self._delivery(daemon, number))
            await daemon.api("rules/cron/pause", "POST")
            runs = await self._settle(daemon)
        by_rule = {rule["name"]: [run for run in runs if run["rule"] == rule["name"]] for rule in _rules("")}
        expect("acknowledged runs that are gone", self._runs - {run["id"] for run in runs}, set())
        self._judge_steps(by_rule["steps"])
        expect("children that outlived their daemon", self._lines("survivors"), [])
        expect("runs without approval", set(self._lines("risky")) - self._approved, set())
        waiting = {run["id"] for run in by_rule["risky"] if run["status"] == "awaiting-approval"}
        expect(
            "approvals forgotten", {run["id"] for run in by_rule["risky"]} - self._approved - waiting, set()
        )
        expect("runs in a cooldown", sum(run["attempts"] > 0 for run in by_rule["cool"]) <= 1, True)
        # A run's first retry is not counted.
        counted = sum(run["attempts"] - (run["attempts"] > 1) for run in by_rule["capped"])
        expect("runs past a budget", counted <= _RUNS_A_DAY, True)
        slots = Counter(run["summary"] for run in by_rule["cron"] if run["status"] == "succeeded")
        expect("slots with two runs", [slot for slot, runs in slots.items() if runs > 1], [])
        for name in _READERS:
            changes = [run["summary"].split() for run in by_rule[name]]
            expect(f"breaks in {name}'s baseline", [b for a, b in pairwise(changes) if a[1] != b[0]], [])
        return {
            "deliveries acknowledged": len(self._acknowledged),
            "attempts cut short and resumed": sum(run["attempts"] > 1 for run in runs),
            **{f"runs of {name}": len(each) for name, each in by_rule.items()},
        }

    @asynccontextmanager
    async def _daemon(self) -> AsyncIterator[Daemon]:
        (self._folder / "home/daemon.json").unlink(missing_ok=True)
        with spawn([*COMMAND, "serve", "rules.yaml", "--port", 0], self._folder, self._env) as child:
            daemon = Daemon(self._bench, child, self._folder)
            await daemon.until_listening()
            yield daemon
            expect("errors in the log", "Traceback" in child.output.read_text(), False)

    def _judge_steps(self, runs: list[Any]) -> None:
        delivered = Counter(int(run["summary"]) for run in runs)
        expect("delivery ids with two runs", [number for number, runs in delivered.items() if runs > 1], [])
        expect("deliveries lost", {*self._acknowledged, *self._unanswered} - set(delivered), set())
        past_first: set[str] = set()
        for position, line in enumerate(self._lines("steps")):
            run, step = line.split()
            repeated = (step == "1" and run in past_first) or position >= self._finished_by.get(run, 1 << 60)
            expect(f"a finished action of {run} ran again", repeated, False)
            if step == "2":
                past_first.add(run)

    async def _settle(self, daemon: Daemon) -> list[Any]:
        """Waits for all work to end. A run that two kills have failed is retried, as its owner would."""
        runs: list[Any] = []

        async def settled() -> bool:
            runs[:] = reversed(await daemon.api("runs?limit=1000000"))
            busy = [run for run in runs if run["status"] in ("running", "verifying", "queued")]
            failed = [
                run for run in runs if run["status"] == "failed" and run["rule"] in ("steps", *_READERS)
            ]
            for run in failed:
                expect(f"the failure of {run['id']}", (run["failure"], run["attempts"]), ("transient", 2))
                await daemon.api(f"runs/{run['id']}/retry", "POST")
            for run in busy:
                if run["rule"] == "linger" and run["attempts"] == 1:  # It started only after the last kill.
                    await ask(
                        daemon.port, daemon.post(b"", f"/api/runs/{run['id']}/cancel", daemon.bearer("owner"))
                    )
            latest = {run["rule"]: run["summary"] for run in runs}
            read_all = all(latest.get(name, "").endswith(f" {self._counter}") for name in _READERS)
            return (
                read_all
                and not failed
                and all(run["rule"] == "cron" and run["status"] == "queued" for run in busy)
            )

        await asyncio.sleep(0.5)
        self._advance()
        await until("every run to end, and every source to see the last change", settled, every=0.2)
        return runs

    async def _deliver(self, daemon: Daemon) -> None:
        async with connect(daemon.port) as connection:
            while True:
                again = bool(self._acknowledged) and self._chance.random() < 0.2
                number = self._chance.choice(self._acknowledged) if again else next(self._ids)
                self._unanswered.add(number)
                status, body = await connection.ask(self._delivery(daemon, number))
                expect(f"the answer to delivery {number}", status, 200 if again else 202)
                self._unanswered.discard(number)
                self._runs.update(json.loads(body)["runs"])
                if not again:
                    self._acknowledged.append(number)
                await asyncio.sleep(self._chance.random() / 30)

    def _delivery(self, daemon: Daemon, number: int) -> bytes:
        return daemon.post(b'{"id": %d}' % number, "/hooks/steps", {"Idempotency-Key": str(number)})

    async def _ask_guards(self, daemon: Daemon) -> None:
        for name in ("linger", "cool", "capped", "risky"):
            (run,) = json.loads((await ask(daemon.port, daemon.post(b"{}", f"/hooks/{name}"))).body)["runs"]
            self._runs.add(run)
        if self._chance.random() < 0.5:
            self._approved.add(run)
            await daemon.api(f"runs/{run}/approve", "POST")

    async def _change(self) -> None:
        while True:
            await asyncio.sleep(0.06)
            self._advance()

    def _advance(self) -> None:
        self._counter += 1
        reading = b'{"n": %d}' % self._counter
        self._sink.answer = lambda _: reading
        (self._folder / "counter.tmp").write_bytes(reading)
        (self._folder / "counter.tmp").replace(self._folder / "counter.json")

    def _lines(self, name: str) -> list[str]:
        path = self._folder / name
        return path.read_text().splitlines() if path.exists() else []


async def crash(scratch: Path, kills: int, seed: int) -> dict[str, int]:
    """What was exercised. Raises `Invalid` at the first broken promise."""
    async with open_sink() as sink:
        ordeal = Ordeal(Bench(scratch, scratch, scratch), sink, seed)
        for _ in range(kills):
            await ordeal.live_and_die()
        return await ordeal.judge()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        counts = asyncio.run(crash(Path(scratch), given.kills, given.seed))
    print(f"{given.kills} kills, seed {given.seed}: every promise held")
    for name, number in counts.items():
        print(f"{number:>8,} {name}")


if __name__ == "__main__":
    main()
