"""Opens watched files: only regular ones, and only those that the rule may see."""

import errno
import os
import stat
from functools import cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

from reactor_core.sandbox import Sandbox
from sources.file_watch.routes import real_path, route_to
from sources.reader_threads import once_per_batch

_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW
_BUFFER_SIZE = 4096  # With none given, Python asks the system whether the file is a terminal.


class FileAccess:
    """Decides which files one source may read: not Reactor's own, and none outside its sandbox."""

    def __init__(self, root: Path, home: Path, sandbox: Sandbox | None) -> None:
        self._sandbox = sandbox
        self._workspace = os.path.realpath(sandbox.workspace) if sandbox else "/"
        real_home = _real_home(str(home))
        self._hidden = None if _is_within(route_to(str(root)).real, real_home) else real_home
        self._locked = _locked_files(real_home)

    def permits(self, real: str) -> bool:
        if real.startswith(self._locked) or (self._hidden is not None and _is_within(real, self._hidden)):
            return False
        if self._sandbox is None:
            return True
        return _is_within(real, self._workspace) and self._sandbox.allows(Path(real), write=False)

    def open(self, path: str) -> BinaryIO:
        """Raises OSError. Never waits, whatever is at the path."""
        real = real_path(path)
        if not self.permits(real):
            reason = (
                "this rule may read only inside its workspace" if self._sandbox else "it is in Reactor's home"
            )
            raise PermissionError(errno.EACCES, reason)
        _require_regular(os.lstat(real))  # merely opening a device or a FIFO has effects
        file = os.fdopen(
            self._open_inside(real) if self._sandbox else os.open(real, _FLAGS), "rb", _BUFFER_SIZE
        )
        try:
            _require_regular(os.fstat(file.fileno()))
        except OSError:
            file.close()
            raise
        return file

    def _open_inside(self, real: str) -> int:
        """Part by part, so that a folder swapped for a symlink since the check leads nowhere."""
        descriptor = os.open(self._workspace, _FLAGS)
        for part in Path(real).relative_to(self._workspace).parts:
            parent = descriptor
            try:
                descriptor = os.open(part, _FLAGS, dir_fd=parent)
            finally:
                os.close(parent)
        return descriptor


def is_absent(error: OSError, path: str) -> bool:
    """Whether the error means that no file is there, rather than that it cannot be read."""
    if isinstance(error, IsADirectoryError):
        return os.access(path, os.R_OK | os.X_OK)
    return isinstance(error, FileNotFoundError | NotADirectoryError)


def printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def saved_name(name: str) -> str:
    """A name that is not UTF-8 must come back from the store as it was."""
    return quote(name, errors="surrogateescape")


def loaded_name(saved: str) -> str:
    return unquote(saved, errors="surrogateescape")


_real_home = once_per_batch(os.path.realpath)


@cache
def _locked_files(home: str) -> tuple[str, ...]:
    """Closing any descriptor of these would give up the daemon's locks on them."""
    return f"{home}/daemon.lock", f"{home}/reactor.db"


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "the folder is not readable")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file; read it with a command source")


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
