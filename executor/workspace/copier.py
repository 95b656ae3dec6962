"""Copies files from the original into a private copy, and keeps the earlier contents that a diff needs."""

import os
import shutil
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from executor.workspace.copy_layout import CopyLayout
from executor.workspace.files import (
    CACHE_FOLDERS,
    MAX_TEXT_SIZE,
    UNKNOWN,
    Blobs,
    FileState,
    depth_of,
    plain_mode,
    remove_tree,
    state_at,
)
from executor.workspace.listing import Listing
from executor.workspace.scanner import Row
from executor.workspace.store import short_digest

# Files in these are large in sum and seldom edited by hand, so their originals are not kept a second time.
_GENERATED = CACHE_FOLDERS | {".git", "node_modules", "site-packages", "target"}


def copy_paths(
    copy: CopyLayout,
    paths: Collection[str],
    *,
    source: Listing,
    current: Listing,
    keep_originals: bool,
    check_cancelled: Callable[[], None] = lambda: None,
) -> dict[str, type[OSError]]:
    """Makes these paths of the copy as they are in `source`. Returns the error of each that it could not.

    All removals come first, so that nothing is written through a symlink that an agent left.
    """
    ordered = sorted(paths, key=depth_of)
    failed: dict[str, type[OSError]] = {}
    for path in reversed(ordered):
        check_cancelled()
        row, wanted = current.get(path), source.get(path)
        if row and not (wanted and stat.S_ISDIR(row[0]) and stat.S_ISDIR(wanted[0])):
            remove_tree(copy.in_slot(path))
        if keep_originals:
            (copy.slot.originals / short_digest(path)).unlink(missing_ok=True)
    for path in ordered:
        check_cancelled()
        # The lock of a git that is at work in the original would stop every git in the copy.
        if (row := source.get(path)) and not (path.endswith(".lock") and copy.is_git(path)):
            try:
                _copy_one(copy, path, row[0], keep_original=keep_originals and row[1] <= MAX_TEXT_SIZE)
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
                failed[path] = type(error)
    return failed


def original_state(copy: CopyLayout, path: str, row: Row, blobs: Blobs) -> FileState:
    """What was at the path when it was listed as `row`, and copied. Its content is stored."""
    mode, size, mtime_ns = plain_mode(row[0]), row[1], row[2]
    if stat.S_ISDIR(mode):
        return FileState(mode)
    kept = state_at(copy.slot.originals, short_digest(path), blobs)
    if kept is None:
        with suppress(OSError):
            found = state_at(copy.folder, copy.relative(path), blobs)
            now = os.lstat(path)
            if (now.st_size, now.st_mtime_ns, now.st_ino) == (size, mtime_ns, row[4]):
                kept = found
    return FileState(mode, kept.digest if kept else UNKNOWN, size, mtime_ns)


def _copy_one(copy: CopyLayout, path: str, mode: int, *, keep_original: bool) -> None:
    target = copy.prefix + path
    if stat.S_ISDIR(mode):
        Path(target).mkdir(exist_ok=True)
        Path(target).chmod(stat.S_IMODE(mode) | 0o700)
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copy2(path, target, follow_symlinks=False)
        if keep_original and _GENERATED.isdisjoint(copy.relative(path).split("/")) and not copy.is_git(path):
            shutil.copyfile(target, copy.slot.originals / short_digest(path), follow_symlinks=False)
