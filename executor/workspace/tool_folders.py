"""Folders that tools make and can make again: virtual environments, installed packages and build caches.

What a step writes there is left out of its change. Half of such a folder is of no use, the owner's own builds
would conflict with it, and its newer times would make a build tool pass over the owner's edits.
"""

import os
from collections.abc import Collection

from executor.workspace.copy import PrivateCopy, is_cache
from executor.workspace.files import parents_of
from executor.workspace.git import Git

_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")


class ToolFolders:
    """Finds those of one copy. Each method blocks."""

    def __init__(self, copy: PrivateCopy, checked_paths: Collection[str]) -> None:
        self._copy = copy
        self._checked = [f"{os.path.normpath(copy.folder / path)}/" for path in checked_paths]

    def split(self, written: Collection[str]) -> tuple[set[str], set[str]]:
        """The written paths that belong in a change, and the folders that are left out, as relative paths."""
        paths = {self._copy.relative(path) for path in written}
        if self._copy.git_is_data:  # A private folder has no owner at work, and keeps its tools.
            return paths, set()
        candidates = {folder for path in paths if not is_cache(path) for folder in (path, *parents_of(path))}
        folders: set[str] = set()
        for folder in sorted(candidates, key=len):
            if folders.isdisjoint(parents_of(folder)) and self._is_left_out(folder):
                folders.add(folder)
        if folders:
            paths = {path for path in paths if folders.isdisjoint((path, *parents_of(path)))}
        return paths, folders

    def _is_left_out(self, folder: str) -> bool:
        """Not one that is gone, that a check looks into, or that git tracks."""
        copy, whole = self._copy, f"{self._copy.folder}/{folder}"
        if not copy.has_folder(whole):
            return False
        if not (whole.endswith("/node_modules") or self._is_marked(whole)):
            return False
        if any(path.startswith(f"{whole}/") for path in self._checked):
            return False
        return not (copy.repository and Git(copy.folder).run("ls-files", "-z", "--", folder, check=False))

    def _is_marked(self, folder: str) -> bool:
        """A new marker among the owner's files does not count: it would hide edits of them from `protect`."""
        has = self._copy.original_has if self._copy.original_has_entries(folder) else self._copy.has
        return any(has(f"{folder}/{name}") for name in _MARKERS)
