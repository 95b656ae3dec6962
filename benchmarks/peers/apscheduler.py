"""APScheduler with its jobs in SQLite, tuned: WAL, `synchronous=NORMAL`, and no job dropped as late."""

from benchmarks.bench import PROGRAMS, Bench, until
from benchmarks.burst import last_start, sleep_until
from benchmarks.children import spawn
from benchmarks.peers.install import python_program

NAME = "APScheduler"


async def burst(bench: Bench, jobs: int, due: int) -> float:
    command = [python_program(bench.cache), PROGRAMS / "apscheduler_jobs.py", jobs, due]
    with spawn(command, bench.folder()) as child:

        async def ready() -> bool:
            child.require_alive()
            return b"ready" in child.output.read_bytes()

        await until("APScheduler to store its jobs", ready, every=0.1)
        await sleep_until(due)
        return await last_start(child, jobs) - due
