"""What a goal costs apart from the model, which here answers at once, and what its change costs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from statistics import median

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed
from benchmarks.children import output_of
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.model import ToolCall, open_model
from benchmarks.results import Scaling, Unit
from benchmarks.source_tree import commit_all, write_source_tree

_WRITE_REPORT = "date +%N > report.md"
_EDIT_ALL = """find . -name '*.py' | while read -r file; do echo '# edited' >> "$file"; done"""
_CHECK_REPORT = [{"kind": "file-changed", "path": "report.md"}]


def _command(command: str) -> ToolCall:
    return "run_command", {"command": command}


def _thirty_calls() -> list[ToolCall]:
    """Ten writes, ten reads and ten commands that write nothing."""
    calls: list[ToolCall] = []
    for number in range(10):
        write: ToolCall = "write_file", {"path": f"notes/{number}.md", "content": f"Note {number}\n"}
        read: ToolCall = "read_file", {"path": f"module_{number}.py"}
        calls += [read, write if number % 3 else _command(_WRITE_REPORT), _command("ls")]
    return calls


async def goal(bench: Bench) -> list[Scaling]:
    """event to applied change, with a private copy, two model requests, a sandboxed command and a check"""
    limits = {1000: 150, bench.pick(100_000, quick=10_000): 1000}
    rows = [row for in_git in (False, True) for row in await _goals(bench, limits, in_git=in_git)]
    return rows + await _repo_goals(bench, bench.sizes(1000))


async def _goals(bench: Bench, limits: dict[int, int], *, in_git: bool) -> list[Scaling]:
    """`limits` has the milliseconds that a warm goal may take, by the number of files."""
    place, runs = "a git checkout" if in_git else "a plain folder", bench.pick(50, quick=8)
    by_size = partial(Meter, counting="files", fair_growth=max(limits) / min(limits))
    first = by_size(f"the first goal after a start, with the first copy of {place}", unit=Unit.SECONDS)
    long = by_size(f"a warm goal of 30 tool calls, ten of them writes, in {place}", unit=Unit.MILLISECONDS)
    disk = {
        count: by_size(
            f"copies and changes on disk after {count} run{'s' * (count > 1)} in {place}", unit=Unit.MEBIBYTES
        )
        for count in (1, runs)
    }
    rows = []
    for size, limit in limits.items():
        warm = Meter(f"a warm goal's own overhead in {place}", "files", Unit.MILLISECONDS, limit=limit)
        write_source_tree(workspace := bench.folder(), size)
        if in_git:
            await commit_all(workspace)
        calls = [_command(_WRITE_REPORT)]
        async with _daemon_with_goal(bench, calls, workspace=str(workspace), verify=_CHECK_REPORT) as reactor:
            await first.take(reactor, size, _one_goal(reactor))
            disk[1].note(size, await _mebibytes_kept(reactor))
            await warm.take(reactor, size, _typical(reactor, runs - 1))
            disk[runs].note(size, await _mebibytes_kept(reactor))
            expect("the applied report", (workspace / "report.md").exists(), True)
            calls[:] = _thirty_calls()
            await long.take(reactor, size, _typical(reactor, len(bench.rounds)))
            reactor.confirm_succeeded(runs + len(bench.rounds))
            expect("the applied notes", len(list(workspace.glob("notes/*"))), 6)
        rows.append(warm.row)
    return [*rows, long.row, first.row, *(meter.row for meter in disk.values())]


async def _repo_goals(bench: Bench, sizes: tuple[int, int]) -> list[Scaling]:
    """The remote is a folder on this machine, so the time of a network is left out."""
    runs, rows = bench.pick(20, quick=3), []
    variants: dict[str, dict[str, object]] = {"kept": {}, "pushed": {"publish": {}}}
    remotes = {size: bench.folder() for size in sizes}
    for size, remote in remotes.items():
        write_source_tree(remote, size)
        await commit_all(remote)
    for fate, keys in variants.items():
        work = f"a warm goal on a `repo`, whose change is {fate}"
        warm = Meter(work, "files", Unit.MILLISECONDS, fair_growth=sizes[1] / sizes[0])
        for size, remote in remotes.items():
            keys |= {"workspace": {"repo": str(remote)}, "verify": _CHECK_REPORT}
            async with _daemon_with_goal(bench, [_command(_WRITE_REPORT)], **keys) as reactor:
                await _one_goal(reactor)
                await warm.take(reactor, size, _typical(reactor, runs))
                reactor.confirm_succeeded(runs + 1)
            pushed = await output_of(["git", "for-each-ref", "refs/heads/reactor"], remote)
            expect("pushed branches", len(pushed.splitlines()), (runs + 1) * ("publish" in keys))
        rows.append(warm.row)
    return rows


async def change(bench: Bench) -> list[Scaling]:
    """reactor diff, undo and apply, for a change of few files and of many"""
    sizes = (10, bench.pick(10_000, quick=1000))
    by_size = partial(Meter, counting="changed files", unit=Unit.SECONDS, fair_growth=sizes[1] / sizes[0])
    goals = by_size("a warm goal that edits every file")
    meters = {name: by_size(f"`reactor {name}`") for name in ("diff", "undo", "apply")}
    for size in sizes:
        write_source_tree(workspace := bench.folder(), size)
        async with _daemon_with_goal(bench, [_command(_EDIT_ALL)], workspace=str(workspace)) as reactor:
            await _one_goal(reactor)
            await goals.take(reactor, size, _one_goal(reactor))
            reactor.confirm_succeeded(2)
            run = (await reactor.api("runs?limit=1"))[0]["id"]
            for _ in bench.rounds:
                for name, edits in {"diff": 2, "undo": 1, "apply": 2}.items():
                    command = [*daemon.COMMAND, name, run, *["--yes"] * (name != "diff")]
                    done = output_of(command, reactor.folder, daemon.environment(reactor.folder))
                    await meters[name].take(reactor, size, timed(done))
                    counts = {file.read_text().count("# edited") for file in workspace.rglob("*.py")}
                    expect(f"the edits in each file after {name}", counts, {edits})
    return [goals.row, *(meter.row for meter in meters.values())]


@asynccontextmanager
async def _daemon_with_goal(
    bench: Bench, calls: list[ToolCall], **keys: object
) -> AsyncIterator[daemon.Daemon]:
    """Each goal makes the calls that the list has at that time."""
    rule = {"name": "goal", "source": daemon.ON_HOOK, "goal": "Do it.", **keys}
    rule["guards"] = {"budget": {"runs_per_day": 1000}}
    async with open_model(lambda _: calls) as (model, env), daemon.start(bench, [rule], env=env) as reactor:
        yield reactor
        first_requests = sum(b'"tool_call_id"' not in arrival.body for arrival in model.arrivals)
        expect("conversations", first_requests, await reactor.finished())


async def _mebibytes_kept(reactor: daemon.Daemon) -> float:
    listed = await output_of(["du", "-csk", "copies", "changes"], reactor.home.path)
    return int(listed.split()[-2]) / 1024


async def _one_goal(reactor: daemon.Daemon) -> float:
    return await reactor.seconds_to_finish([reactor.post(b"{}")], 1, senders=1)


async def _typical(reactor: daemon.Daemon, goals: int) -> float:
    return median([await in_milliseconds(_one_goal(reactor)) for _ in range(goals)])
