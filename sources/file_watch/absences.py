"""Tells a file that was deleted from one that is away, or out of reach. It blocks: call it in a thread."""

import math
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from reactor_core.event import Json
from sources.file_watch.access import loaded_name, printable, saved_name
from sources.file_watch.tree import FileTree

_HAD_FOLDER = "folder"
_MOUNTS = "mounts"
_SWITCH_TIME = 2.0


class _Since(NamedTuple):
    steady: float
    wall: float


class Absences:
    """The known files that are missing. One that is out of reach is *held*, and never counts as deleted."""

    grace = 3.0
    """Seconds for which a file or a folder may be away before anyone is told."""

    def __init__(self, tree: FileTree, state: Mapping[str, Json]) -> None:
        self._tree = tree
        self.had_folder = bool(state.get(_HAD_FOLDER))
        """The root was a folder when it was last there."""
        self._mounts = {loaded_name(saved) for saved in state.get(_MOUNTS, ())}
        self._held: dict[str, str] = {}
        self._missing: dict[str, _Since] = {}
        self._removed: set[str] = set()

    @property
    def problem(self) -> str | None:
        """Why the folder, or some file in it, is out of reach. It does not block."""
        return (self._tree.problem if self.had_folder else None) or next(iter(self._held.values()), None)

    def is_outdated(self) -> bool:
        """Whether `survey` may find a change after a scan. It does not block."""
        return self._tree.is_folder != self.had_folder or {*self._tree.mounts.values()} != self._mounts

    def survey(self) -> dict[str, Json]:
        """Takes note of the tree after a scan. Returns the changes to the saved state."""
        tree, state = self._tree, dict[str, Json]()
        if tree.problem is None:
            if tree.is_folder != self.had_folder:
                self.had_folder = state[_HAD_FOLDER] = tree.is_folder
            mounts = set(tree.mounts.values())
            mounts.update(filter(_is_unmounted, self._mounts - mounts))
            if mounts != self._mounts:
                self._mounts, state[_MOUNTS] = mounts, sorted(map(saved_name, mounts))
        return state

    def note_removed(self, names: Iterable[str]) -> None:
        """The system has announced that these were deleted, so they did not leave with their folder."""
        self._removed.update(names)

    def note_added(self, names: Iterable[str]) -> None:
        """These were made again, and so may have left with their folder before any look."""
        self._removed.difference_update(names)

    def hold(self, name: str, reason: str) -> None:
        self._held[name] = reason
        self._missing.pop(name, None)

    def clear(self, name: str) -> None:
        """The file is there, or is forgotten."""
        self._held.pop(name, None)
        self._missing.pop(name, None)
        self._removed.discard(name)

    def missing_for(self, name: str) -> float:
        """For a file that is not there: seconds since that was first seen, or -inf while it is held."""
        if name not in self._removed and (reason := self.out_of_reach(name)):
            self.hold(name, reason)
            return -math.inf
        self._held.pop(name, None)
        now = time.monotonic()
        return now - self._missing.setdefault(name, _Since(now, time.time())).steady

    def left_with_branch(self, name: str) -> bool:
        """Whether git switched branches when the file went missing."""
        since = self._missing.get(name)
        return since is not None and _last_switch(self._tree.root) >= since.wall - _SWITCH_TIME

    def out_of_reach(self, name: str) -> str | None:
        """Why nothing can be learnt about the file just now, if that is so."""
        path = self._tree.real_path(name)
        for mount in self._mounts:
            if path.startswith(f"{mount}/") and _is_unmounted(mount):
                return f"the disk at {printable(mount)} is not mounted"
        folder = self._tree.root if name else self._tree.root.parent
        return None if os.path.exists(folder) else f"the folder {printable(str(folder))} is missing"  # noqa: PTH110


def _is_unmounted(mount: str) -> bool:
    """A disk leaves an empty folder behind."""
    try:
        with os.scandir(mount) as entries:
            return not os.path.ismount(mount) and next(entries, None) is None
    except OSError:
        return False


def _last_switch(path: Path) -> float:
    """When git last wrote HEAD in the checkout around the path. A commit does not."""
    for folder in (path, *path.parents):
        try:
            if (git := folder / ".git").is_file():  # a linked worktree, or a submodule
                with git.open("rb") as file:
                    git = folder / os.fsdecode(file.readline(4096).removeprefix(b"gitdir:").strip())
            return (git / "HEAD").stat().st_mtime
        except (OSError, ValueError):
            continue
    return -math.inf
