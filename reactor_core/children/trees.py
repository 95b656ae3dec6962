"""Finds and ends everything that a child has started. Blocks, so the daemon calls it in a thread."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from reactor_core.children.ledger import MARKER, Entry

_GRACE = 1.0  # for traps to run and lock files to go
_PATIENCE = 5.0  # a process stuck in the kernel outlasts SIGKILL
_START_SLACK = 2.0  # the system rounds start times


@dataclass(frozen=True, slots=True)
class _Seen:
    process: psutil.Process
    parent: int
    group: int
    session: int
    marker: str | None


def end_trees(entries: Collection[Entry]) -> None:
    """For children that have not been waited for, so that their ids cannot be others'."""
    markers, leaders = {entry.marker for entry in entries}, {entry.pid for entry in entries}
    living = _living()
    found = _members(living, markers, leaders, set())
    # Each group all at once, or a shell may see its child die and exit before its own trap runs.
    for group in leaders:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)
    _send(found - {seen.process for seen in living if seen.group in leaders}, signal.SIGTERM)
    _wait(found, _GRACE)
    _kill(markers, leaders, found, spare_daemons=False)


def end_orphans(entries: Collection[Entry]) -> None:
    """For the children of a dead daemon, whose ids may have gone to strangers since."""
    markers = {entry.marker for entry in entries}
    starts = {entry.pid: entry.started for entry in entries if entry.pid}
    sessions = {
        seen.session
        for seen in _living()
        if seen.session in starts and (seen.marker in markers or _leads(seen, starts[seen.session]))
    }
    _kill(markers, sessions, set(), spare_daemons=True)


def _kill(markers: set[str], sessions: set[int], known: set[psutil.Process], *, spare_daemons: bool) -> None:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:  # again and again: a process may fork after it was seen
        living = _living()
        known = _members(living, markers, sessions, known)
        if spare_daemons:
            known -= _daemons([seen for seen in living if seen.process in known])
        if not (signalled := _send(known, signal.SIGKILL)):
            return
        _wait(signalled, _GRACE)


def _living() -> list[_Seen]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if pid and process.status() != psutil.STATUS_ZOMBIE:
                    marker = _marker(process)
                    found.append(_Seen(process, process.ppid(), os.getpgid(pid), os.getsid(pid), marker))
    return found


def _marker(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(MARKER)
    except (psutil.Error, OSError):  # another user's, or the kernel's
        return None


def _leads(seen: _Seen, started: float) -> bool:
    return seen.process.pid == seen.session and abs(seen.process.create_time() - started) < _START_SLACK


def _members(
    living: list[_Seen], markers: set[str], sessions: set[int], known: set[psutil.Process]
) -> set[psutil.Process]:
    """A process can shed its marker, its session or its parent, but seldom all three."""
    return _with_descendants(
        [s for s in living if s.marker in markers or s.session in sessions or s.process in known], living
    )


def _with_descendants(roots: list[_Seen], living: list[_Seen]) -> set[psutil.Process]:
    children: dict[int, list[_Seen]] = {}
    for seen in living:
        children.setdefault(seen.parent, []).append(seen)
    found, waiting = set(), list(roots)
    while waiting:
        process = waiting.pop().process
        found.add(process)
        waiting += children.pop(process.pid, [])
    return found


def _daemons(members: list[_Seen]) -> set[psutil.Process]:
    """A Reactor that a child started lives on, with the rest of its pipeline and its own children."""
    groups = {seen.group for seen in members if seen.process.pid == os.getpid() or _serves(seen.process)}
    return _with_descendants([seen for seen in members if seen.group in groups], members)


def _serves(process: psutil.Process) -> bool:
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
