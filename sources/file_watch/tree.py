"""The files that a path covers, and the places to watch for them. All of it blocks: call it in a thread.

A file goes by its name relative to the root. A root that is itself a file has the empty name.
Paths are text here, since pathlib would cost more than the system calls in a folder of 50,000.
"""
# ruff: noqa: PTH116, PTH118, PTH120

import os
import stat
from collections.abc import Collection
from pathlib import Path

from sources.file_watch.access import FileAccess, printable
from sources.file_watch.pattern import GlobPattern
from sources.file_watch.routes import is_mount, route_to, watchable
from sources.watcher import WatchTarget


class FileTree:
    """The files under `root` that match a pattern. `places` says what to watch to see them change."""

    def __init__(self, root: Path, pattern: GlobPattern, access: FileAccess) -> None:
        self.root = root
        self.places: frozenset[WatchTarget] = frozenset()
        self.is_folder = False
        self.problem: str | None = None
        """Why the root could not be listed, if it is missing or a folder."""
        self.mounts: dict[str, str] = {}
        """The real path of each folder that is a mount point. For a single file, that is its own folder."""
        self._pattern = pattern
        self._access = access
        self._real = ""
        self._entries: dict[str, set[str]] = {}
        self._places_by_name: dict[str, list[WatchTarget]] = {}
        """The places on which each folder, each symlink and the root depend."""
        self._route: list[WatchTarget] = []
        self._links: dict[str, set[str]] = {}
        self._places_changed = False

    def path(self, name: str) -> str:
        return f"{str(self.root).rstrip('/')}/{name}" if name else str(self.root)

    def real_path(self, name: str) -> str:
        return os.path.join(self._real, name) if name else self._real

    def covers_sibling(self, name: str, sibling: str) -> bool:
        """Whether a file called `sibling`, beside the file `name`, would be one of its own."""
        return bool(name) and self._pattern.matches(os.path.join(os.path.dirname(name), sibling))

    def names_at(self, paths: Collection[str]) -> set[str]:
        """The names that these real paths have, or are the targets of."""
        prefix = self._real.rstrip("/") + "/"
        names = {path[len(prefix) :] for path in paths if path.startswith(prefix)}
        if self._real in paths:
            names.add("")
        return names.union(*(self._links[path] for path in paths if path in self._links))

    def scan(self, touched: Collection[str] | None = None) -> set[str]:
        """The files, present or gone, that the touched paths bear on; without any, all of them."""
        found: set[str] = set()
        if touched is None or any(place.path in touched for place in self._route):
            self._visit_root(found)
        else:
            for name in sorted(self.names_at(touched) - {""}):
                self._visit(name, found)
        if self._places_changed:
            self._index()
        return found

    def _visit_root(self, found: set[str]) -> None:
        self._drop("", found)
        self._real, route, mode = route_to(str(self.root))
        self._places_changed |= route != self._route
        self._route = route
        self.problem = None if mode else f"the folder {printable(str(self.root))} is missing"
        self.is_folder = stat.S_ISDIR(mode) and self._access.permits(self._real)
        if self.is_folder:
            self._walk("", found)
        elif not self._pattern.is_glob or stat.S_ISDIR(mode):
            found.add("")
            if is_mount(folder := os.path.dirname(self._real)):
                self.mounts[""] = folder

    def _visit(self, name: str, found: set[str]) -> None:
        siblings = self._entries.get(name.rpartition("/")[0])
        if siblings is None:
            return
        if name in siblings:
            siblings.remove(name)
            self._drop(name, found)
        try:
            mode = os.lstat(self.real_path(name)).st_mode
        except OSError:
            return
        if stat.S_ISDIR(mode):
            if self._enters(name):
                siblings.add(name)
                self._walk(name, found)
        elif (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and self._takes(name, stat.S_ISLNK(mode)):
            siblings.add(name)
            found.add(name)

    def _walk(self, top: str, found: set[str]) -> None:
        folders = [top]
        while folders:
            folder = folders.pop()
            kept = self._entries[folder] = set()
            real = self.real_path(folder)
            try:
                status = os.stat(real)
                self._set_places(folder, watchable([WatchTarget(real, status.st_ino)]))
                if status.st_dev != os.stat(os.path.dirname(real)).st_dev:
                    self.mounts[folder] = real
                with os.scandir(real) as entries:
                    for entry in entries:
                        name = f"{folder}/{entry.name}" if folder else entry.name
                        if entry.is_dir(follow_symlinks=False):
                            if self._enters(name):
                                kept.add(name)
                                folders.append(name)
                        elif (entry.is_symlink() or entry.is_file()) and self._takes(
                            name, entry.is_symlink()
                        ):
                            kept.add(name)
                            found.add(name)
            except OSError as error:  # gone meanwhile, or not readable
                if not folder:
                    self.problem = f"the folder {printable(str(self.root))} cannot be read: {error.strerror}"
                    found.add("")

    def _enters(self, folder: str) -> bool:
        return self._pattern.enters(folder) and self._access.permits(self.real_path(folder))

    def _takes(self, name: str, is_link: bool) -> bool:
        if not self._pattern.matches(name):
            return False
        if is_link:
            self._set_places(name, route_to(self.real_path(name)).places)
        return True

    def _drop(self, top: str, found: set[str]) -> None:
        names = [top]
        while names:
            name = names.pop()
            self._places_changed |= self._places_by_name.pop(name, None) is not None
            self.mounts.pop(name, None)
            if name in self._entries:
                names += self._entries.pop(name)
            elif name:
                found.add(name)

    def _set_places(self, name: str, places: list[WatchTarget]) -> None:
        self._places_by_name[name] = places
        self._places_changed = True

    def _index(self) -> None:
        self._places_changed = False
        self._links = {}
        for name, places in self._places_by_name.items():
            for place in places:
                if place.name is not None:
                    self._links.setdefault(place.path, set()).add(name)
        places_now = frozenset(self._route).union(*self._places_by_name.values())
        if places_now != self.places:
            self.places = places_now
