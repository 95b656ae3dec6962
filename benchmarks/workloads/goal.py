"""What a goal costs apart from the model, which here answers at once, and what its change costs."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed
from benchmarks.children import output_of
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.results import Scaling, Unit
from benchmarks.sink import open_sink
from benchmarks.source_tree import commit_all, write_source_tree

_WRITE_REPORT = "date +%N > report.md"
_EDIT_ALL = """find . -name '*.py' | while read -r file; do echo '# edited' >> "$file"; done"""


def _complete(command: str, request: bytes) -> bytes:
    """Asks for one command, and is done once it has seen the result."""
    done = json.loads(request)["messages"][-1]["role"] == "tool"
    return completion(None if done else ("run_command", {"command": command}))


def completion(tool_call: tuple[str, dict[str, str]] | None) -> bytes:
    """A model's reply with that call of a tool, or else its final answer."""
    done, call = (
        tool_call is None,
        tool_call and {"name": tool_call[0], "arguments": json.dumps(tool_call[1])},
    )
    message = (
        {"content": "done"} if done else {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
    )
    choice = {
        "index": 0,
        "finish_reason": "stop" if done else "tool_calls",
        "message": {"role": "assistant", **message},
    }
    usage = {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}
    head = {"id": "1", "object": "chat.completion", "created": 1_800_000_000, "model": "instant"}
    return json.dumps({**head, "choices": [choice], "usage": usage}).encode()


async def goal(bench: Bench) -> list[Scaling]:
    """event to applied change, with a private copy, two model requests, a sandboxed command and a check"""
    limits = {1000: 150, bench.pick(100_000, quick=10_000): 1000}
    return [row for in_git in (False, True) for row in await _goals(bench, limits, in_git=in_git)]


async def _goals(bench: Bench, limits: dict[int, int], *, in_git: bool) -> list[Scaling]:
    """`limits` has the milliseconds that a warm goal may take, by the number of files."""
    place, runs = "a git checkout" if in_git else "a plain folder", bench.pick(50, quick=8)
    by_size = partial(Meter, counting="files", fair_growth=max(limits) / min(limits))
    first = by_size(f"the first goal after a start, with the first copy of {place}", unit=Unit.SECONDS)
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
        verify = [{"kind": "file-changed", "path": "report.md"}]
        async with _daemon_with_goal(bench, workspace, _WRITE_REPORT, verify=verify) as reactor:
            await first.take(reactor, size, _one_goal(reactor))
            disk[1].note(size, await _mebibytes_kept(reactor))
            await warm.take(reactor, size, _typical(reactor, runs - 1))
            disk[runs].note(size, await _mebibytes_kept(reactor))
            reactor.confirm_succeeded(runs)
            expect("the applied report", (workspace / "report.md").exists(), True)
        rows.append(warm.row)
    return [*rows, first.row, *(meter.row for meter in disk.values())]


async def change(bench: Bench) -> list[Scaling]:
    """reactor diff, undo and apply, for a change of few files and of many"""
    sizes = (10, bench.pick(10_000, quick=1000))
    by_size = partial(Meter, counting="changed files", unit=Unit.SECONDS, fair_growth=sizes[1] / sizes[0])
    goals = by_size("a warm goal that edits every file")
    meters = {name: by_size(f"`reactor {name}`") for name in ("diff", "undo", "apply")}
    for size in sizes:
        write_source_tree(workspace := bench.folder(), size)
        async with _daemon_with_goal(bench, workspace, _EDIT_ALL) as reactor:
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
    bench: Bench, workspace: Path, command: str, **keys: object
) -> AsyncIterator[daemon.Daemon]:
    rule = {"name": "goal", "source": daemon.ON_HOOK, "goal": "Do it.", "workspace": str(workspace), **keys}
    rule["guards"] = {"budget": {"runs_per_day": 1000}}
    async with open_sink(partial(_complete, command)) as model:
        env = {"REACTOR_MODEL": "instant", "REACTOR_MODEL_URL": f"{model.url}/v1"}
        async with daemon.start(bench, [rule], env=env) as reactor:
            yield reactor
            expect("model requests", len(model.arrivals), 2 * await reactor.finished())


async def _mebibytes_kept(reactor: daemon.Daemon) -> float:
    listed = await output_of(["du", "-csk", "copies", "changes"], reactor.home.path)
    return int(listed.split()[-2]) / 1024


async def _one_goal(reactor: daemon.Daemon) -> float:
    return await reactor.seconds_to_finish([reactor.post(b"{}")], 1, senders=1)


async def _typical(reactor: daemon.Daemon, goals: int) -> float:
    return median([await in_milliseconds(_one_goal(reactor)) for _ in range(goals)])
