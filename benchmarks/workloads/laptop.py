"""The main kinds of work on this disk, and again with 10 ms added to each sync, as on many laptops."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import repeat
from statistics import median
from typing import NamedTuple

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed
from benchmarks.burst import with_lead
from benchmarks.daemon import Daemon
from benchmarks.disk import Disk, open_disk
from benchmarks.load import saturate, send
from benchmarks.model import ToolCall, open_model
from benchmarks.peers import huey
from benchmarks.results import ADDED_TO_SYNC, OnSlowDisk, Unit
from benchmarks.server import NO_REPO, Action, Setup, event_body
from benchmarks.sink import open_sink
from benchmarks.source_tree import write_source_tree

_EDITED_FILES = 10
_CALLS: list[ToolCall] = [
    ("read_file", {"path": "module_0.py"}),
    ("search", {"pattern": "no such text"}),
    ("run_command", {"command": "for n in $(seq 0 8); do echo '# edited' >> module_$n.py; done"}),
    ("write_file", {"path": "report.md", "content": "# Report\n"}),
    ("run_command", {"command": "date +%N >> report.md"}),
]


class _Sample(NamedTuple):
    work: str
    unit: Unit
    value: float
    syncs: float
    """For each event, run or command."""


async def _rows(bench: Bench, *measures: Callable[[Disk], AsyncIterator[_Sample]]) -> list[OnSlowDisk]:
    rows: dict[str, OnSlowDisk] = {}
    disks = {added: await open_disk(bench, added / 1000) for added in (0, ADDED_TO_SYNC)}
    for measure in measures:
        for added, disk in disks.items():
            async for work, unit, value, syncs in measure(disk):
                row = rows.setdefault(work, OnSlowDisk(work, unit))
                (row.slow if added else row.plain).append(value)
                if added:
                    row.syncs.append(syncs)
    return list(rows.values())


async def _rate(disk: Disk, work: str, count: int, seconds: Awaitable[float]) -> _Sample:
    began = time.time()
    return _Sample(work, Unit.RATE, count / await seconds, disk.syncs_since(began) / count)


async def _time(disk: Disk, work: str, seconds: Awaitable[float]) -> _Sample:
    began = time.time()
    return _Sample(work, Unit.MILLISECONDS, await seconds * 1000, disk.syncs_since(began))


async def events(bench: Bench) -> list[OnSlowDisk]:
    """with slow syncs: ingest, finished actions, runs one at a time, and delay"""
    actions = [partial(_actions, action) for action in (Action.LOG, Action.WEBHOOK, Action.SHELL)]
    return await _rows(bench, _ingest, *actions, _one_at_a_time, *[_huey_tasks] * bench.peers, _delay)


async def _ingest(disk: Disk) -> AsyncIterator[_Sample]:
    async with daemon.serve(disk.bench, Setup()) as reactor:
        for _ in disk.bench.rounds:
            began, before = time.time(), reactor.answers.total()
            rate = await saturate(disk.bench, reactor, event_body(NO_REPO), 1)
            accepted = reactor.answers.total() - before
            yield _Sample("ingest", Unit.RATE, rate, disk.syncs_since(began) / accepted)
        reactor.confirm_stored(reactor.answers.total())


async def _actions(action: Action, disk: Disk) -> AsyncIterator[_Sample]:
    async with open_sink() as sink, daemon.serve(disk.bench, Setup(1, action, sink.url)) as reactor:
        count = disk.bench.pick(1000 if action is Action.SHELL else 2000, quick=500)
        async for sample in _runs(disk, reactor, f"finished `{action}` actions", count):
            yield sample


async def _one_at_a_time(disk: Disk) -> AsyncIterator[_Sample]:
    async with daemon.start(disk.bench, [daemon.hook_rule("queue", guards={"overlap": "queue"})]) as reactor:
        async for sample in _runs(disk, reactor, "finished `log` actions, one at a time", 200):
            yield sample


async def _runs(disk: Disk, reactor: Daemon, work: str, count: int) -> AsyncIterator[_Sample]:
    request, warm_up = reactor.post(event_body("r0")), count // 10
    await reactor.seconds_to_finish(repeat(request, warm_up), warm_up)
    for _ in disk.bench.rounds:
        yield await _rate(disk, work, count, reactor.seconds_to_finish(repeat(request, count), count))
    reactor.confirm_succeeded(warm_up + count * len(disk.bench.rounds))


async def _huey_tasks(disk: Disk) -> AsyncIterator[_Sample]:
    for _ in disk.bench.rounds:
        began, count = time.time(), 100
        rate = await huey.tasks_a_second(disk.bench, count)
        yield _Sample("huey: tasks", Unit.RATE, rate, disk.syncs_since(began) / count)


async def _delay(disk: Disk) -> AsyncIterator[_Sample]:
    async with open_sink() as sink, daemon.serve(disk.bench, Setup(1, Action.WEBHOOK, sink.url)) as reactor:
        for _ in disk.bench.rounds:
            began, delays = time.time(), []
            for _ in range(20):
                delays.append(await sink.delay_after(send(reactor, [reactor.post(event_body("r0"))], 1)))
                await reactor.until_finished(len(sink.arrivals))
            syncs = disk.syncs_since(began) / len(delays)
            yield _Sample("from a single event to its action", Unit.MILLISECONDS, median(delays), syncs)


async def cron(bench: Bench) -> list[OnSlowDisk]:
    """with slow syncs: many cron rules due at once"""
    jobs = bench.pick(10_000, quick=2000)
    ours = partial(_burst, f"{jobs:,} cron rules", daemon.burst, jobs, 2 + jobs / 4000, bench.rounds)
    # huey syncs several times for each job, so 10,000 would take many minutes.
    theirs = partial(_burst, "huey: 100 jobs", huey.burst, 100, 5, range(1))
    return await _rows(bench, ours, *[theirs] * bench.peers)


async def _burst(
    what: str,
    burst: Callable[[Bench, int, int], Awaitable[float]],
    jobs: int,
    lead: float,
    rounds: range,
    disk: Disk,
) -> AsyncIterator[_Sample]:
    async def when_due(due: int) -> _Sample:
        seconds = await burst(disk.bench, jobs, due)
        work = f"{what} due at once: the last starts"
        return _Sample(work, Unit.SECONDS, seconds, disk.syncs_since(due) / jobs)

    for _ in rounds:
        yield await with_lead(lead, when_due)


async def goal(bench: Bench) -> list[OnSlowDisk]:
    """with slow syncs: a warm goal with five tool calls, and undoing and applying its change"""
    return await _rows(bench, _goal)


async def _goal(disk: Disk) -> AsyncIterator[_Sample]:
    write_source_tree(workspace := disk.bench.folder(), 1000)
    rule: dict[str, object] = {"name": "goal", "source": daemon.ON_HOOK, "goal": "Do it."}
    rule |= {"workspace": str(workspace), "verify": [{"kind": "file-changed", "path": "report.md"}]}
    async with (
        open_model(lambda _: _CALLS) as (_, env),
        daemon.start(disk.bench, [rule], env=env) as reactor,
    ):
        one_goal = partial(reactor.seconds_to_finish, [reactor.post(b"{}")], 1, senders=1)
        await one_goal()
        for _ in disk.bench.rounds:
            yield await _time(
                disk, f"a warm goal with {len(_CALLS)} tool calls, to its applied change", one_goal()
            )
            run = (await reactor.api("runs?limit=1"))[0]["id"]
            for name in ("undo", "apply"):
                call = timed(reactor.api(f"runs/{run}/{name}", "POST"))
                yield await _time(disk, f"{name} a change of {_EDITED_FILES} files", call)
            expect("changed files", len((await reactor.api(f"runs/{run}"))["changes"]), _EDITED_FILES)
        reactor.confirm_succeeded(1 + len(disk.bench.rounds))


async def start(bench: Bench) -> list[OnSlowDisk]:
    """with slow syncs: from launch to the first accepted event, with a new home and with a used one"""
    return await _rows(bench, _start)


async def _start(disk: Disk) -> AsyncIterator[_Sample]:
    for _ in disk.bench.rounds:
        folder = disk.bench.folder()
        for work in ("start with a new home", "start again"):
            began = time.time()
            async with daemon.start(disk.bench, daemon.repo_rules(Setup()), folder) as reactor:
                await reactor.until_ready()
                yield _Sample(work, Unit.SECONDS, reactor.seconds_to_ready, disk.syncs_since(began))
