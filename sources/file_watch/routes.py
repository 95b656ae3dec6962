"""Where a path leads, and what to watch to see that change. All of it blocks.

Thousands of rules may each name a file in the same few folders, so the usual path, which has no symlink,
takes a short way.
"""
# ruff: noqa: PTH116

import os
import stat
from pathlib import Path
from typing import NamedTuple

from reactor_core.sandbox.layout import resolve_path
from sources.reader_threads import once_per_batch
from sources.watcher import WatchTarget


class Route(NamedTuple):
    """The end of a path, and the way there."""

    real: str
    places: list[WatchTarget]
    """The entries that decide it: each symlink, and the end or the first missing part."""
    mode: int
    """Of the file or folder at the end, or 0 if there is none."""


def route_to(path: str) -> Route:
    """The path must be absolute."""
    folder, _, name = path.rpartition("/")
    mode = _mode(path)
    if name not in ("", "..") and not stat.S_ISLNK(mode) and (known := _folder(folder or "/")):
        links, real, inode = known
        end = WatchTarget(real, inode, name)
        return Route(end.path, [*links, *watchable([end])], mode)
    resolved = resolve_path(Path(path))
    mode = _mode(str(resolved.real))
    return Route(
        str(resolved.real), _entries(*resolved.links, resolved.real), 0 if stat.S_ISLNK(mode) else mode
    )


def real_path(path: str) -> str:
    """As `os.path.realpath`, for an absolute path. It never uses an earlier answer."""
    part = path
    while part:
        if part.endswith(("/", "/.", "/..")) or stat.S_ISLNK(_mode(part)):
            return os.path.realpath(path)
        part = part.rpartition("/")[0]
    return path


def watchable(places: list[WatchTarget]) -> list[WatchTarget]:
    """watchfiles takes only UTF-8. Other folders are left to the sweep."""
    return [place for place in places if place.folder.encode(errors="replace").decode() == place.folder]


is_mount = once_per_batch(os.path.ismount)


@once_per_batch
def _folder(path: str) -> tuple[list[WatchTarget], str, int] | None:
    """The symlinks on the way to a folder, its real path and its inode. None if there is no such folder."""
    if (inode := _inode_of_folder(path)) is None:
        return None
    if real_path(path) == path:
        return [], path, inode
    resolved = resolve_path(Path(path))
    return _entries(*resolved.links), str(resolved.real), inode


def _entries(*paths: Path) -> list[WatchTarget]:
    """For each path, the entry in the nearest folder that exists."""
    places = []
    for entry in paths:
        while entry.name:
            if (inode := _inode_of_folder(entry.parent)) is not None:
                places.append(WatchTarget(str(entry.parent), inode, entry.name))
                break
            entry = entry.parent
    return watchable(places)


def _inode_of_folder(path: str | Path) -> int | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino if stat.S_ISDIR(status.st_mode) else None


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0
