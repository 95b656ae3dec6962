"""Starts one child process and notices when it exits.

The event loops' own subprocess support is not used: it costs more for each child, and it reaps a
child at once, after which its id is no longer safe to signal.
"""

import asyncio
import os
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from reactor_core.processes.pid_file import MARKER, PidFile

_SYS_PIDFD_OPEN = 434


class ChildProcess:
    """A started child. It owns the daemon's ends of the child's pipes until `release` is called."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        pid_file: PidFile,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pid_file = pid_file
        self.entry = pid_file.add()
        fds: list[int] = []
        try:
            for _ in range(3):
                fds += os.pipe()
            child_in, self.stdin, self.stdout, child_out, self.stderr, child_err = fds
            self._process = subprocess.Popen(
                argv,
                stdin=child_in,
                stdout=child_out,
                stderr=child_err,
                cwd=cwd,
                env={**env, MARKER: self.entry.marker},
                start_new_session=True,
                pass_fds=pass_fds,
            )
        except BaseException:
            pid_file.remove(self.entry)
            for fd in fds:
                os.close(fd)
            raise
        pid_file.set_pid(self.entry, self._process.pid)
        for fd in (child_in, child_out, child_err):
            os.close(fd)
        self._open = {self.stdin, self.stdout, self.stderr}
        self.exited: asyncio.Future[None] = self._loop.create_future()
        self._released = False
        self._watch()

    def _watch(self) -> None:
        try:
            self._exit_fd = _open_exit_fd(self._process.pid)
        except OSError:  # old kernels, gVisor and strict containers have no pidfd; macOS: already gone
            self._poll(0.001)
        else:
            self._loop.add_reader(self._exit_fd, self._on_exit)

    def _on_exit(self) -> None:
        self._loop.remove_reader(self._exit_fd)
        os.close(self._exit_fd)
        if self._released:
            self._process.poll()
        self.exited.set_result(None)

    def _poll(self, delay: float) -> None:
        if self._process.poll() is None:
            self._loop.call_later(delay, self._poll, min(delay * 2, 0.05))
        else:
            self.exited.set_result(None)

    def exit_code(self) -> int:
        """Call this once `exited` is done. As in a shell, a signal's number is added to 128."""
        code = self._process.wait()
        return code if code >= 0 else 128 - code

    def close(self, fd: int) -> None:
        if fd in self._open:
            self._open.remove(fd)
            if fd == self.stdin:
                self._loop.remove_writer(fd)
            else:
                self._loop.remove_reader(fd)
            os.close(fd)

    def detach(self, fd: int) -> int:
        """Gives up a pipe, which the caller must then close."""
        self._open.remove(fd)
        return fd

    def release(self) -> None:
        for fd in tuple(self._open):
            self.close(fd)
        self._released = True
        self._process.poll()
        self._pid_file.remove(self.entry)


def _open_exit_fd(pid: int) -> int:
    """Opens a descriptor that becomes readable when the process ends."""
    if sys.platform == "linux":
        if not hasattr(os, "pidfd_open"):  # portable builds of Python leave it out
            return _pidfd_open(pid)
        return os.pidfd_open(pid)
    queue = select.kqueue()
    queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
    return os.dup(queue.fileno())


def _pidfd_open(pid: int) -> int:
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(_SYS_PIDFD_OPEN, pid, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "pidfd_open")
    return descriptor
