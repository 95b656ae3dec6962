"""From an event to its finished action, when every event matches."""

import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import repeat
from pathlib import Path
from statistics import median, quantiles

from benchmarks import daemon
from benchmarks.bench import Bench, expect, reach
from benchmarks.load import send, send_paced
from benchmarks.peers import ansible_rulebook, go_webhook, huey, node_red
from benchmarks.results import Comparison, Unit, compare
from benchmarks.server import Action, Serve, Server, Setup, event_body
from benchmarks.sink import Sink, open_sink

_PACE = 50
_COMMIT_SIZE = 6 * 4096


class _Contender:
    def __init__(self, server: Server, sink: Sink, action: Action) -> None:
        self.server, self.sink, self._action = server, sink, action
        self._sent = 0

    async def rate(self, events: int) -> float:
        """From the first event sent until the last action has ended."""
        began = time.perf_counter()
        await send(self.server, repeat(self.server.post(event_body("r0")), events))
        await self._until_finished(events)
        return events / (time.perf_counter() - began)

    async def delays(self, events: int) -> list[float]:
        """From each event's sending until its POST has arrived, in milliseconds."""
        requests = [self.server.post(event_body("r0", serial=number)) for number in range(events)]
        sent = await send_paced(self.server, requests, _PACE)
        await self._until_finished(events)
        arrivals = self.sink.arrivals[-events:]
        arrived = {int(re.findall(rb'"serial": ?(\d+)', body)[0]): moment for moment, body in arrivals}
        return [(arrived[number] - moment) * 1000 for number, moment in enumerate(sent)]

    async def _until_finished(self, events: int) -> None:
        self._sent += events
        if self._action is Action.WEBHOOK:
            await reach(f"POSTs from {self.server.name}", self.sink.count, self._sent)
        # A peer's POST counts on arrival; Reactor's only once the run's result is on disk.
        if self._action is not Action.WEBHOOK or isinstance(self.server, daemon.Daemon):
            await reach(f"actions of {self.server.name}", self.server.finished, self._sent)

    def confirm(self) -> None:
        if isinstance(self.server, daemon.Daemon):
            self.server.confirm_succeeded(self._sent)
            if self._action is Action.LOG:
                expect("log lines", len(self.server.logged("action.log")), self._sent)


@asynccontextmanager
async def _contenders(bench: Bench, action: Action, *peers: Serve) -> AsyncIterator[list[_Contender]]:
    async with AsyncExitStack() as stack:
        contenders = []
        for serve in (daemon.serve, *(peers if bench.peers else ())):
            sink = await stack.enter_async_context(open_sink())
            server = await stack.enter_async_context(serve(bench, Setup(1, action, sink.url)))
            contenders.append(_Contender(server, sink, action))
        yield contenders
        for contender in contenders:
            contender.confirm()


async def _rates(bench: Bench, action: Action, events: int, *peers: Serve) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {}
    async with _contenders(bench, action, *peers) as contenders:
        for each in contenders:
            await each.rate(bench.pick(events, quick=events // 4))  # Warms up the compilers.
        for _ in bench.rounds:
            for each in contenders:
                async with each.server.profiled(action):
                    rates.setdefault(each.server.name, []).append(await each.rate(events))
    return rates


async def webhook(bench: Bench) -> list[Comparison]:
    """finished `webhook` actions a second"""
    rates = await _rates(bench, Action.WEBHOOK, bench.pick(6000, quick=2000), node_red.serve)
    return compare("event to finished `webhook` action", Unit.RATE, rates, {"Node-RED": 2})


async def log(bench: Bench) -> list[Comparison]:
    """finished `log` actions a second"""
    events = bench.pick(8000, quick=3000)
    rates = await _rates(bench, Action.LOG, events, ansible_rulebook.serve)
    if bench.peers:
        rates[huey.NAME] = [await huey.tasks_a_second(bench, events) for _ in bench.rounds]
    return compare("event to finished `log` action", Unit.RATE, rates, {"ansible-rulebook": 2, huey.NAME: 2})


async def shell(bench: Bench) -> list[Comparison]:
    """finished `shell` actions a second"""
    rates = await _rates(bench, Action.SHELL, bench.pick(1000, quick=500), node_red.serve, go_webhook.serve)
    return compare("event to finished `shell` action", Unit.RATE, rates, {"Node-RED": 2})


def _sync_times(folder: Path, count: int) -> list[float]:
    """Milliseconds for a bare sync of as many pages as an event's commit writes, at the events' pace."""
    pages, times = bytes(_COMMIT_SIZE), []
    with (folder / "syncs").open("wb", buffering=0) as file:
        file.write(pages * count)  # SQLite too writes over a log that it has written before.
        os.fsync(file.fileno())
        for number in range(count):
            time.sleep(1 / _PACE)
            os.pwrite(file.fileno(), pages, number * len(pages))
            began = time.perf_counter()
            os.fdatasync(file.fileno())
            times.append((time.perf_counter() - began) * 1000)
    return times


async def delay(bench: Bench) -> list[Comparison]:
    """from an event to the arrival of its action's POST, at 50 events a second"""
    p50: dict[str, list[float]] = {}
    p99: dict[str, list[float]] = {}
    syncs = []
    async with _contenders(bench, Action.WEBHOOK, node_red.serve) as contenders:
        for each in contenders:
            await each.rate(bench.pick(4000, quick=500))
        for _ in bench.rounds:
            for each in contenders:
                async with each.server.profiled("delay"):
                    delays = await each.delays(bench.pick(300, quick=100))
                cuts = quantiles(delays, n=100, method="inclusive")
                p50.setdefault(each.server.name, []).append(cuts[49])
                p99.setdefault(each.server.name, []).append(cuts[98])
            syncs.append(median(_sync_times(bench.folder(), bench.pick(100, quick=25))))
    rest = {**p50, "Reactor": [whole - sync for whole, sync in zip(p50["Reactor"], syncs, strict=True)]}
    work, unit, target = f"event to action at {_PACE} a second", Unit.MILLISECONDS, {"Node-RED": 1.0}
    return [
        *compare(f"{work}, p50", unit, p50, {}),
        Comparison("of that, the sync of the event", unit, syncs),
        *compare("of that, all but the sync", unit, rest, target),
        *compare(f"{work}, p99", unit, p99, target),
    ]
