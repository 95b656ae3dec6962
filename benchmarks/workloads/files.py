"""Many watched files: what the baseline costs, and how soon a change reaches its action."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.meter import Meter
from benchmarks.results import Comparison, Result, Scaling, Unit
from benchmarks.server import Action, Setup
from benchmarks.sink import Sink, open_sink

_CHANGES = 5
_FILES_A_FOLDER = 500


async def files(bench: Bench) -> list[Result]:
    """1,000 and 10,000 rules that each watch a file, and their start beside that of as many webhook rules"""
    rows = await _rows(bench, "a rule for each file", 1000, lambda root, paths: paths)
    return [*rows, *await _start_beside_webhooks(bench, bench.sizes(1000)[-1])]


async def folder(bench: Bench) -> list[Scaling]:
    """one rule that watches a folder of 50,000 files"""
    return await _rows(bench, "one watched folder", 5000, lambda root, paths: [root])


async def _start_beside_webhooks(bench: Bench, count: int) -> list[Comparison]:
    paths = await _make_files(bench.folder(), count)
    async with open_sink() as sink:
        rules = [_rules(paths, sink), daemon.repo_rules(Setup(count, Action.WEBHOOK, sink.url))]
        seconds: list[list[float]] = [[], []]
        memory: list[list[float]] = [[], []]
        for _ in bench.rounds:
            for side, each in enumerate(rules):
                async with daemon.start(bench, each) as reactor:
                    seconds[side].append(await _launch_to_rest(reactor))
                    memory[side].append(reactor.child.mebibytes())
    other = f"{count:,} webhook rules"
    return [
        Comparison(
            f"{count:,} file rules: launch until the baseline is taken",
            Unit.SECONDS,
            seconds[0],
            other,
            seconds[1],
            least_ratio=0.5,
        ),
        Comparison(f"{count:,} file rules: memory then", Unit.MEBIBYTES, memory[0], other, memory[1]),
    ]


async def _rows(
    bench: Bench, how: str, size: int, watched: Callable[[Path, list[Path]], list[Path]]
) -> list[Scaling]:
    baseline = Meter(f"{how}: launch until the baseline is taken", "files", Unit.SECONDS, fair_growth=10)
    change = Meter(f"{how}: a change reaches its action", "files", Unit.MILLISECONDS, limit=150)
    for count in bench.sizes(size):
        root = bench.folder()
        paths = await _make_files(root, count)
        for _ in bench.rounds:
            async with (
                open_sink() as sink,
                daemon.start(bench, _rules(watched(root, paths), sink)) as reactor,
            ):
                await baseline.take(reactor, count, _launch_to_rest(reactor))
                await change.take(reactor, count, _median_delay(sink, paths[:: count // _CHANGES]))
                await reactor.until_finished(_CHANGES)
                reactor.confirm_succeeded(_CHANGES)
    return [baseline.row, change.row]


def _rules(paths: Sequence[Path], sink: Sink) -> list[daemon.Rule]:
    actions = daemon.post_to(sink.url)
    return [
        {"name": f"watch-{n}", "source": {"kind": "file-watch", "path": str(path)}, "actions": actions}
        for n, path in enumerate(paths)
    ]


async def _make_files(root: Path, count: int) -> list[Path]:
    paths = [root / str(n // _FILES_A_FOLDER) / f"{n}.json" for n in range(count)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        await _rewrite(path)
    return paths


async def _rewrite(path: Path) -> None:
    path.write_text(f'{{"version": "{uuid4()}"}}')


async def _launch_to_rest(reactor: daemon.Daemon) -> float:
    return reactor.seconds_to_ready + await reactor.until_calm()


async def _median_delay(sink: Sink, paths: Sequence[Path]) -> float:
    delays = []
    for path in paths:
        delays.append(await sink.delay_after(_rewrite(path)))
        await asyncio.sleep(0.03)
    return median(delays)
