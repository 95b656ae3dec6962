"""Runs programs, in a sandbox if asked, and ends them at their time-out or when the daemon stops."""

import asyncio
import errno
import itertools
import subprocess
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import anyio
from anyio.to_thread import run_sync

from reactor_core.child_variables import login_variables
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.limits import Limits
from reactor_core.processes.child import ChildProcess
from reactor_core.processes.child_proxy import ChildProxy
from reactor_core.processes.exchange import EndReason, PipeExchange
from reactor_core.processes.pid_file import PidFile
from reactor_core.processes.reaper import Reaper
from reactor_core.processes.streams import StreamingChild, connect
from reactor_core.processes.watchdog import clear_if_abandoned, start_watchdog
from reactor_core.sandbox import Sandbox
from reactor_core.sandbox.launcher import Launcher

_NO_VARIABLES: Mapping[str, str] = MappingProxyType({})
_RESOURCE_ERRORS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.ETXTBSY)
_START_HINTS: Mapping[int | None, str] = {
    errno.ENOENT: "install it, or give its full path; for a script, check its #! line (also for CRLF)",
    errno.EACCES: "make it executable with chmod +x",
    errno.ENOEXEC: "begin the script with a line such as #!/bin/sh",
    errno.E2BIG: "pass large values on stdin",
}


@dataclass(frozen=True, slots=True)
class Completed:
    """The result of a command that ran to its end. `elapsed` is in seconds."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    elapsed: float


@dataclass(frozen=True, slots=True, kw_only=True)
class WatchedCommand:
    """A command that still runs. Its buffers grow as it prints, and `started` is a monotonic time."""

    owner: str
    number: int
    text: str
    started: float
    stdout: bytearray
    stderr: bytearray


class TimedOut(Transient):
    """A command was ended at its time-out. The error holds what it had printed."""

    def __init__(self, timeout: float, stdout: bytes, stderr: bytes) -> None:
        super().__init__(f"the command timed out after {format_duration(timeout)}; raise its `timeout`")
        self.stdout = stdout
        self.stderr = stderr


class Processes:
    """Starts the child processes of one daemon, and makes sure that they end with it."""

    def __init__(self, home: Path, limits: Limits) -> None:
        self._pid_folder = home / "children"
        self._limits = limits
        self._variables = login_variables()
        self._launcher = Launcher()
        self._reaper = Reaper()
        self._pid_file: PidFile | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._running: dict[ChildProcess, ChildProxy | None] = {}
        self._watched: dict[ChildProcess, WatchedCommand] = {}
        self._numbers = itertools.count(1)
        self.own_ports: set[int] = set()
        """Where Reactor listens on this machine. No list of hosts opens these."""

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
        watch: tuple[str, str] | None = None,
    ) -> Completed:
        """Runs a command until it exits.

        What it left in the background keeps running, as under cron, unless it has a `sandbox` or
        `end_leftovers` is set. With `watch`, an owner and a text, it is listed by `watched` meanwhile.
        """
        started = time.monotonic()
        child = await self._start(argv, cwd, env, sandbox)
        exchange = PipeExchange(child, stdin=stdin, limit=self._limits.body_size)
        if watch:
            self._watched[child] = WatchedCommand(
                owner=watch[0],
                number=next(self._numbers),
                text=watch[1],
                started=started,
                stdout=exchange.stdout,
                stderr=exchange.stderr,
            )
        reason = None
        try:
            reason = await exchange.finish(timeout)
        finally:
            self._watched.pop(child, None)
            nothing_to_end = self._launcher.ends_leftovers(sandbox) if sandbox else not end_leftovers
            if reason is EndReason.EXITED and nothing_to_end:
                self._release(child)
            else:
                await self._end(child)
        if reason is EndReason.OVERFLOWED:
            raise Repairable(
                f"the command printed more than {self._limits.body_size.human_readable()}; "
                "send its output to a file, or raise limits.body_size"
            )
        stdout, stderr = bytes(exchange.stdout), bytes(exchange.stderr)
        if reason is EndReason.TIMED_OUT:
            raise TimedOut(timeout, stdout, stderr)
        return Completed(child.exit_code(), stdout, stderr, time.monotonic() - started)

    def watched(self, owner: str) -> list[WatchedCommand]:
        return [command for command in self._watched.values() if command.owner == owner]

    @asynccontextmanager
    async def open(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] = _NO_VARIABLES,
        sandbox: Sandbox | None = None,
    ) -> AsyncIterator[StreamingChild]:
        """Starts a child to talk to. It and all that it started are ended when the block ends."""
        child = await self._start(argv, cwd, env, sandbox)
        with ExitStack() as transports:
            try:
                yield await connect(child, self._limits.body_size, transports)
            finally:
                await self._end(child)

    async def sandbox_kind(self) -> str | None:
        return await run_sync(self._launcher.kind)

    async def can_mount(self) -> bool:
        """Whether the sandbox can show a private copy at its original's path."""
        return await run_sync(self._launcher.can_mount)

    async def sandbox_problem(self, sandbox: Sandbox) -> str | None:
        """Why this sandbox cannot be enforced here, and what to change. None if it can."""
        return await run_sync(self._launcher.problem, sandbox)

    async def reap_orphans(self) -> None:
        """Ends the commands that were running when an earlier daemon of this home died."""
        for pid_file in self._pid_folder.glob("*"):
            await run_sync(clear_if_abandoned, pid_file)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*(self._reaper.end(child.entry) for child in self._running))
        if self._watchdog is not None:
            with self._watchdog:
                self._watchdog.kill()
            self._watchdog = None
        if self._pid_file is not None:
            self._pid_file.close()
            self._pid_file = None

    async def _start(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], sandbox: Sandbox | None
    ) -> ChildProcess:
        if not argv:
            raise Repairable("the command is empty; name a program to run")
        proxy = (
            ChildProxy(sandbox, self.own_ports) if sandbox and isinstance(sandbox.network, tuple) else None
        )
        channel = proxy.child_end.fileno() if proxy else -1
        try:
            if sandbox is None:
                command, variables = argv, {**self._variables, **env}
            else:
                command, variables = await run_sync(self._launcher.wrap, sandbox, argv, cwd, env, channel)
            child = ChildProcess(
                command,
                cwd=cwd,
                env=variables,
                pid_file=self._watched_pid_file(),
                pass_fds=[channel] if proxy else (),
            )
        except BaseException as error:
            if proxy:
                proxy.close()
            if isinstance(error, OSError | ValueError):
                raise _cannot_start(argv[0], cwd, error) from error
            raise
        self._running[child] = proxy
        return child

    def _watched_pid_file(self) -> PidFile:
        """The file and its watchdog are made for the first child, so an idle daemon has neither."""
        if self._pid_file is None:
            self._pid_file = PidFile(self._pid_folder)
        if self._watchdog is None:
            self._watchdog = start_watchdog(self._pid_file.path)
        return self._pid_file

    async def _end(self, child: ChildProcess) -> None:
        """Ends the child's tree. That is completed even if the caller is cancelled, in any way."""
        ended = self._reaper.end(child.entry)
        ended.add_done_callback(lambda _: self._release(child))
        with anyio.CancelScope(shield=True):
            await asyncio.shield(ended)

    def _release(self, child: ChildProcess) -> None:
        if proxy := self._running.pop(child):
            proxy.close()
        child.release()


def _cannot_start(program: str, cwd: Path, error: OSError | ValueError) -> Failure:
    if not isinstance(error, OSError):
        return Repairable(f'cannot start "{program}": {error}; pass such a value on stdin')
    reason = f'cannot start "{program}": {error.strerror}'
    if error.errno in _RESOURCE_ERRORS:
        return Transient(reason)
    if not cwd.is_dir():
        return Repairable(f"the folder {cwd} does not exist; create it, or change `workspace`")
    if error.filename not in (None, program):
        return Repairable(f"{reason}: {error.filename}")
    return Repairable(f"{reason}; {hint}" if (hint := _START_HINTS.get(error.errno)) else reason)
