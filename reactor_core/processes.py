"""Every program that Reactor starts goes through here, and none outlives its time or its daemon."""

import asyncio
import errno
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import anyio
from anyio.to_thread import run_sync

from reactor_core.children.exchange import Ending, Exchange
from reactor_core.children.inherited import login_variables
from reactor_core.children.ledger import Ledger, clear_if_abandoned
from reactor_core.children.reaper import Reaper
from reactor_core.children.running import Running
from reactor_core.children.streams import Child, connect
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.limits import Limits
from reactor_core.sandbox import Sandbox
from reactor_core.sandbox.launcher import Launcher

__all__ = ["Child", "Completed", "Processes", "TimedOut"]

_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.ETXTBSY)
_START_HINTS: Mapping[int | None, str] = {
    errno.ENOENT: "install it, or give its full path; for a script, check its #! line (also for CRLF)",
    errno.EACCES: "make it executable with chmod +x",
    errno.ENOEXEC: "begin the script with a line such as #!/bin/sh",
    errno.E2BIG: "pass large values on stdin",
}


@dataclass(frozen=True, slots=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes
    elapsed: float


class TimedOut(Transient):
    def __init__(self, timeout: float, stdout: bytes, stderr: bytes) -> None:
        super().__init__(f"the command timed out after {format_duration(timeout)}; raise its `timeout`")
        self.stdout = stdout
        self.stderr = stderr


class Processes:
    def __init__(self, home: Path, limits: Limits) -> None:
        self._ledgers = home / "children"
        self._limits = limits
        self._variables = login_variables()
        self._launcher = Launcher()
        self._reaper = Reaper()
        self._ledger: Ledger | None = None
        self._running: set[Running] = set()

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] = _NO_VARIABLES,
        stdin: bytes = b"",
        timeout: float,
        sandbox: Sandbox | None = None,
        end_leftovers: bool = False,
    ) -> Completed:
        """What a command left in the background lives on, as under cron, unless sandboxed or told to end."""
        started = time.monotonic()
        child = await self._start(argv, cwd, env, sandbox)
        exchange = Exchange(child, stdin, self._limits.body_size)
        ending = None
        try:
            ending = await exchange.finish(timeout)
        finally:
            nothing_to_end = self._launcher.ends_leftovers(sandbox) if sandbox else not end_leftovers
            if ending is Ending.EXITED and nothing_to_end:
                self._release(child)
            else:
                await self._end(child)
        if ending is Ending.OVERFLOWED:
            raise Repairable(
                f"the command printed more than {self._limits.body_size.human_readable()}; "
                "send its output to a file, or raise limits.body_size"
            )
        stdout, stderr = bytes(exchange.stdout), bytes(exchange.stderr)
        if ending is Ending.TIMED_OUT:
            raise TimedOut(timeout, stdout, stderr)
        return Completed(child.exit_code(), stdout, stderr, time.monotonic() - started)

    @asynccontextmanager
    async def open(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] = _NO_VARIABLES,
        sandbox: Sandbox | None = None,
    ) -> AsyncIterator[Child]:
        """A child to talk to. It and all that it started end with the block."""
        child = await self._start(argv, cwd, env, sandbox)
        with ExitStack() as transports:
            try:
                yield await connect(child, self._limits.body_size, transports)
            finally:
                await self._end(child)

    async def sandbox_kind(self) -> str | None:
        return await run_sync(self._launcher.kind)

    async def sandbox_problem(self, sandbox: Sandbox) -> str | None:
        """Why there is no sandbox to be had, or why this one cannot hold, with what to change."""
        return await run_sync(self._launcher.problem, sandbox)

    async def reap_orphans(self) -> None:
        """Ends the commands that were running when an earlier daemon of this home died."""
        for ledger in self._ledgers.glob("*"):
            await run_sync(clear_if_abandoned, ledger)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*(self._reaper.end(child.entry) for child in self._running))
        if self._ledger is not None:
            self._ledger.close()
            self._ledger = None

    async def _start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sandbox: Sandbox | None
    ) -> Running:
        if not argv:
            raise Repairable("the command is empty; name a program to run")
        try:
            if sandbox is None:
                command, variables = argv, {**self._variables, **env}
            else:
                command, variables = await run_sync(self._launcher.wrap, sandbox, argv, cwd, env)
            if self._ledger is None:
                self._ledger = Ledger(self._ledgers)
            child = Running(command, cwd, variables, self._ledger)
        except (OSError, ValueError) as error:
            raise _cannot_start(argv[0], cwd, error) from error
        self._running.add(child)
        return child

    async def _end(self, child: Running) -> None:
        """Goes through to the end, however often and by whichever means the caller is cancelled."""
        ended = self._reaper.end(child.entry)
        ended.add_done_callback(lambda _: self._release(child))
        with anyio.CancelScope(shield=True):
            await asyncio.shield(ended)

    def _release(self, child: Running) -> None:
        self._running.remove(child)
        child.release()


def _cannot_start(program: str, cwd: Path, error: OSError | ValueError) -> Failure:
    if not isinstance(error, OSError):
        return Repairable(f'cannot start "{program}": {error}; pass such a value on stdin')
    reason = f'cannot start "{program}": {error.strerror}'
    if error.errno in _SHORTAGES:
        return Transient(reason)
    if not cwd.is_dir():
        return Repairable(f"the folder {cwd} does not exist; create it, or change `workspace`")
    if error.filename not in (None, program):
        return Repairable(f"{reason}: {error.filename}")
    return Repairable(f"{reason}; {hint}" if (hint := _START_HINTS.get(error.errno)) else reason)
