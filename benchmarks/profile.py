"""Records a process with py-spy, as folded stacks that flame graph tools and speedscope read."""

import asyncio
import re
import signal
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.children import Child, program, spawn

_LISTED = 40


@asynccontextmanager
async def profile(bench: Bench, child: Child, label: str) -> AsyncIterator[None]:
    """Recordings under one label add up."""
    if bench.profiles is None:
        yield
        return
    folder = bench.folder()
    spy = [
        program("py-spy", "uv sync --group bench"),
        "record",
        "--pid",
        child.process.pid,
        "--output",
        "raw",
    ]
    options = ["--format", "raw", "--rate", 200, "--function", "--threads", "--nonblocking"]
    with spawn([*spy, *options], folder) as recorder:
        await asyncio.sleep(0.1)
        recorder.require_alive()
        yield
        recorder.stop(signal.SIGINT)
    if (folder / "raw").exists():
        stacks = bench.profiles / f"{re.sub(r'[^a-z0-9]+', '-', label.lower().replace(',', ''))}.folded"
        with stacks.open("a") as file:
            file.write((folder / "raw").read_text())
        _summarise(stacks)


def _summarise(stacks: Path) -> None:
    own: Counter[str] = Counter()
    within: Counter[str] = Counter()
    for line in stacks.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        within.update(dict.fromkeys(frames, int(samples)))
    summary = stacks.with_suffix(".txt")
    with summary.open("w") as file:
        for title, counts in (("in the function itself", own), ("with what it calls", within)):
            print(f"Of {own.total()} samples, {title}:", file=file)
            for frame, count in counts.most_common(_LISTED):
                print(f"{count / own.total():7.1%}  {frame}", file=file)
    print(f"  profile: {summary}", file=sys.stderr)
