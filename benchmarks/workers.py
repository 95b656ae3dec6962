"""How runs that mostly wait scale over 1, 2 and 4 workers, through a real Temporal server."""

import argparse
import asyncio
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import Bench, until
from benchmarks.children import LOOPBACK, Child, program, spawn
from benchmarks.daemon import COMMAND, environment, hook_rule, start

_WORKERS = (1, 2, 4)
_RUNS_A_WORKER = 4
_WANTED = 0.8


async def _until_logged(child: Child, event: str) -> None:
    async def logged() -> bool:
        child.require_alive()
        return event in child.output.read_text()

    await until(event, logged, every=0.05)


async def seconds_with(workers: int, bench: Bench, address: str, runs: int, wait: float) -> float:
    """From the first delivery until every run has succeeded."""
    queue, setting = f"bench-{workers}", {"REACTOR_TEMPORAL": address}
    rule = hook_rule("wait", worker=queue, actions=[{"kind": "shell", "run": f"sleep {wait}"}])
    with ExitStack() as stack:
        for folder in (bench.folder() for _ in range(workers)):
            command = [*COMMAND, "worker", "--queue", queue, "--runs", _RUNS_A_WORKER]
            worker = stack.enter_context(spawn(command, folder, environment(folder) | setting))
            await _until_logged(worker, "worker.ready")
        async with start(bench, [rule], env=setting) as daemon:
            await _until_logged(daemon.child, "temporal.connected")
            seconds = await daemon.seconds_to_finish([daemon.post(b"{}")] * runs, runs)
            daemon.confirm_succeeded(runs)
    return seconds


async def measure(scratch: Path, runs: int, wait: float) -> dict[int, float]:
    bench = Bench(scratch, scratch, scratch)
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    temporal = program("temporal", "micromamba install -c conda-forge temporalio-cli")
    server = [temporal, "server", "start-dev", "--headless", "--ip", LOOPBACK, "--port", port]
    with spawn([*server, "--db-filename", "temporal.db"], bench.folder()):
        return {n: await seconds_with(n, bench, f"{LOOPBACK}:{port}", runs, wait) for n in _WORKERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=32)
    parser.add_argument("--wait", type=float, default=10, help="seconds that each run sleeps")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seconds = asyncio.run(measure(Path(scratch), given.runs, given.wait))
    print(f"{given.runs} runs that wait {given.wait:g} s each, {_RUNS_A_WORKER} at once on a worker")
    print("workers  seconds  runs/s  of linear")
    shares = {workers: seconds[1] / took / workers for workers, took in seconds.items()}
    for workers, took in seconds.items():
        print(f"{workers:>7}  {took:>7.1f}  {given.runs / took:>6.2f}  {shares[workers]:>9.2f}")
    if min(shares.values()) < _WANTED:
        raise SystemExit(f"below {_WANTED} of linear")


if __name__ == "__main__":
    main()
