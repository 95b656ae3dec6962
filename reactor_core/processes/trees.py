"""Finds and ends everything that a child has started. It blocks, so the daemon runs it in a thread."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from reactor_core.processes.pid_file import MARKER, PidEntry

_GRACE_PERIOD = 1.0  # for traps to run and lock files to go
_KILL_TIMEOUT = 5.0  # a process stuck in the kernel outlasts SIGKILL
_START_TIME_TOLERANCE = 2.0  # the system rounds start times


@dataclass(frozen=True, slots=True)
class _ProcessInfo:
    process: psutil.Process
    parent: int
    group: int
    session: int
    marker: str | None


def end_trees(entries: Collection[PidEntry]) -> None:
    """Ends our own children. They must not have been waited for, or their ids may have been reused."""
    markers, leaders = {entry.marker for entry in entries}, {entry.pid for entry in entries}
    table = _list_processes()
    found = _tree_members(table, markers, leaders, set())
    # Signal each group as a whole, or a shell may see its child die and exit before its own trap runs.
    for group in leaders:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)
    _send(found - {info.process for info in table if info.group in leaders}, signal.SIGTERM)
    _wait(found, _GRACE_PERIOD)
    _kill(markers, leaders, found, spare_daemons=False)


def end_orphans(entries: Collection[PidEntry]) -> None:
    """Ends the children of a dead daemon. Other processes may have got their ids since, and are spared."""
    markers = {entry.marker for entry in entries}
    starts = {entry.pid: entry.started for entry in entries if entry.pid}
    sessions = {
        info.session
        for info in _list_processes()
        if info.session in starts
        and (info.marker in markers or _is_session_leader(info, starts[info.session]))
    }
    _kill(markers, sessions, set(), spare_daemons=True)


def _kill(markers: set[str], sessions: set[int], known: set[psutil.Process], *, spare_daemons: bool) -> None:
    deadline = time.monotonic() + _KILL_TIMEOUT
    while time.monotonic() < deadline:  # repeated, as a process may fork after it was listed
        table = _list_processes()
        known = _tree_members(table, markers, sessions, known)
        if spare_daemons:
            known -= _daemon_trees([info for info in table if info.process in known])
        if not (signalled := _send(known, signal.SIGKILL)):
            return
        _wait(signalled, _GRACE_PERIOD)


def _list_processes() -> list[_ProcessInfo]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if pid and process.status() != psutil.STATUS_ZOMBIE:
                    marker = _marker(process)
                    found.append(
                        _ProcessInfo(process, process.ppid(), os.getpgid(pid), os.getsid(pid), marker)
                    )
    return found


def _marker(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(MARKER)
    except (psutil.Error, OSError):  # another user's, or the kernel's
        return None


def _is_session_leader(info: _ProcessInfo, started: float) -> bool:
    return (
        info.process.pid == info.session and abs(info.process.create_time() - started) < _START_TIME_TOLERANCE
    )


def _tree_members(
    table: list[_ProcessInfo], markers: set[str], sessions: set[int], known: set[psutil.Process]
) -> set[psutil.Process]:
    """A process can lose its marker, its session or its parent, but seldom all three."""
    return _with_descendants(
        [s for s in table if s.marker in markers or s.session in sessions or s.process in known], table
    )


def _with_descendants(roots: list[_ProcessInfo], table: list[_ProcessInfo]) -> set[psutil.Process]:
    children: dict[int, list[_ProcessInfo]] = {}
    for info in table:
        children.setdefault(info.parent, []).append(info)
    found, waiting = set(), list(roots)
    while waiting:
        process = waiting.pop().process
        found.add(process)
        waiting += children.pop(process.pid, [])
    return found


def _daemon_trees(members: list[_ProcessInfo]) -> set[psutil.Process]:
    """The Reactor daemons that a child started, each with the rest of its pipeline and its children."""
    groups = {
        info.group for info in members if info.process.pid == os.getpid() or _is_reactor_daemon(info.process)
    }
    return _with_descendants([info for info in members if info.group in groups], members)


def _is_reactor_daemon(process: psutil.Process) -> bool:
    try:
        words = [word.rpartition("/")[2] for word in process.cmdline()]
    except psutil.Error:
        return False
    return "reactor" in words and not {"serve", "worker"}.isdisjoint(words[words.index("reactor") :])


def _send(processes: Iterable[psutil.Process], number: signal.Signals) -> list[psutil.Process]:
    reached = []
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
            reached.append(process)
    return reached


def _wait(processes: Iterable[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
