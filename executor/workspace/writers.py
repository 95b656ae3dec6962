"""Finds the programs that have a file open for writing."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Writer(NamedTuple):
    """A process, and the file that it has open for writing."""

    program: str
    pid: int
    path: str


def find_writer(root: Path, paths: Collection[str]) -> Writer | None:
    """A writer of one of these files in `root`. It sees only the processes that Linux shows to this user."""
    if not paths:
        return None
    real_root = root.resolve()
    wanted = {str(real_root / path): path for path in paths}
    for pid, link in _descriptors():
        with suppress(OSError):  # The file was closed, or the process has ended.
            # psutil's `open_files` would stat every open file, and hang on a dead network mount.
            path = wanted.get(os.readlink(link))  # noqa: PTH115
            # In a sandbox, the same path can name a private copy.
            if path and os.lstat(link).st_mode & stat.S_IWUSR and (root / path).samefile(link):
                program = Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
                return Writer(program, pid, path)
    return None


def _descriptors() -> Iterator[tuple[int, str]]:
    for pid in _numbers_in("/proc"):
        for descriptor in _numbers_in(f"/proc/{pid}/fd"):
            yield pid, f"/proc/{pid}/fd/{descriptor}"


def _numbers_in(folder: str) -> list[int]:
    with suppress(OSError):
        return [int(name) for name in os.listdir(folder) if name.isdigit()]  # noqa: PTH208
    return []
