"""Counts the syncs of the processes under test, and can make each one as slow as on a laptop."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.bench import PROGRAMS, Bench, Invalid
from benchmarks.children import output_of, program

_TIME_ONE_COMMIT = """
import sqlite3, time
database = sqlite3.connect("probe.db")
database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (n)")
began = time.time()
database.executescript("INSERT INTO t VALUES (1)")
print(began, time.time() - began)
"""


@dataclass(frozen=True)
class Disk:
    """The disk as it is seen by each process that `bench` starts."""

    bench: Bench
    log: Path

    def syncs_since(self, moment: float) -> int:
        return sum(float(line.split()[0]) >= moment for line in self.log.read_text().splitlines())


async def open_disk(bench: Bench, added_seconds: float) -> Disk:
    """Raises `Invalid` unless a commit of SQLite is really counted, and really takes that long."""
    folder = bench.folder()
    library, log = folder / "slow_sync.so", folder / "syncs.log"
    compiler = program("cc", "apt install gcc")
    await output_of([compiler, "-shared", "-fPIC", "-o", library, PROGRAMS / "slow_sync.c"])
    log.touch()
    env = {"LD_PRELOAD": str(library), "SYNC_LOG": str(log), "SYNC_DELAY": str(round(added_seconds * 1e6))}
    disk = Disk(replace(bench, env=env), log)
    began, took = map(float, (await output_of([sys.executable, "-c", _TIME_ONE_COMMIT], folder, env)).split())
    if took < added_seconds or not disk.syncs_since(began):
        raise Invalid(f"{library.name} has no effect on the SQLite of {sys.executable}")
    return disk
