"""The processes that a benchmark starts, none of which outlives it."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.bench import PATIENCE, Invalid

Command = Sequence[object]
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    output: Path
    began: float

    def require_alive(self) -> None:
        if self.process.poll() is not None:
            raise Invalid(f"{self.process.args!r} ended:\n{self.output.read_text(errors='replace')[-2000:]}")

    def mebibytes(self) -> float:
        """Resident memory, with that of its children."""
        parent = psutil.Process(self.process.pid)
        return sum(each.memory_info().rss for each in (parent, *parent.children(recursive=True))) / 2**20

    def cpu_seconds(self) -> float:
        times = psutil.Process(self.process.pid).cpu_times()
        return times.user + times.system

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(15)


@contextmanager
def spawn(command: Command, folder: Path, env: Mapping[str, str] | None = None) -> Iterator[Child]:
    """Both streams go to one file in `folder`."""
    output = folder / "output.log"
    with output.open("wb") as file:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    child = Child(process, output, began)
    try:
        yield child
    finally:
        child.stop()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def output_of(
    command: Command, folder: Path | None = None, env: Mapping[str, str] | None = None, most: float = PATIENCE
) -> str:
    words = list(map(str, command))
    ended = await asyncio.to_thread(
        subprocess.run, words, cwd=folder, env=env, input="", capture_output=True, text=True, timeout=most
    )
    if ended.returncode:
        raise Invalid(f"`{' '.join(words)}` failed:\n{(ended.stderr or ended.stdout)[-2000:]}")
    return ended.stdout


def program(name: str, install: str) -> str:
    if found := shutil.which(name):
        return found
    raise Invalid(f"{name} is not installed; get it with `{install}`")


@contextmanager
def reserved_port() -> Iterator[int]:
    """Bound but not listening: a server can take it by number, and nobody else is handed it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]
