"""The search of served paths for files that may hold rules."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from reactor.rules.loading.discovery import is_candidate, is_searched_folder
from reactor_core.sandbox.layout import resolve_path

LASTING_ERRORS = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)
"""These are about the path itself. Any other, such as a lack of descriptors, may pass by itself."""


@dataclass(frozen=True, slots=True)
class Reopening:
    """When agents stopped being able to write in a folder, and which of its rule files are the owner's."""

    time_ns: int
    kept: frozenset[Path]
    """Real paths."""

    def may_have_planted(self, path: Path) -> bool:
        """Whether a file or symlink may be an agent's, which holds until it is saved or touched."""
        if path in self.kept:
            return False
        try:
            status = path.lstat()
        except OSError:
            return True
        # Anyone can date a file ahead, but not its ctime. The ctime alone would also follow a `chmod -R`.
        return not self.time_ns < status.st_mtime_ns <= status.st_ctime_ns


@dataclass(frozen=True, slots=True)
class ExcludedFolders:
    """The folders in which an agent could plant a rule file, now or earlier."""

    closed: frozenset[Path] = frozenset()
    """Real paths, which the search for rule files does not enter."""
    kept: frozenset[Path] = frozenset()
    """The rule files in them that are served all the same, and that no agent may change."""
    reopened: Mapping[Path, Reopening] = field(default_factory=dict)
    """Real paths that were closed, and may still hold what an agent left."""


@dataclass(frozen=True, slots=True)
class Held:
    """A file, symlink or unreadable folder that the search left out, since an agent may have planted it."""

    place: Path
    """Where it really lies."""
    is_link: bool


class Search:
    """One search of the served paths. Making it blocks.

    An excluded folder does not count for a served path that lies further inside it.
    """

    def __init__(
        self, paths: Iterable[Path], excluded: ExcludedFolders | None = None, max_folders: int | None = None
    ) -> None:
        self.files: list[Path] = []
        """The YAML and JSON files under each folder, and every other path as it is; no file twice."""
        self.links: list[Path] = []
        """The symlinks that it would follow, also those that lead nowhere yet."""
        self.held: dict[Path, Held] = {}
        self.entered: set[Path] = set()
        """The real paths of the folders that it listed."""
        self.unlisted: dict[Path, OSError] = {}
        """The folders that could not be listed just now, so nothing is known of their files."""
        self._excluded = excluded or ExcludedFolders()
        self._seen: set[Path] = set()
        given = list(paths)
        # A file that the user named keeps that spelling even where a folder also leads to it.
        named = {path for path in given if not _can_walk(path) and self._first_visit(_real(path))}
        for path in dict.fromkeys(given):
            if path in named:
                self.files.append(path)
            elif _can_walk(path):
                for files in islice(self._walk(path), max_folders):
                    self.files += files

    def _walk(self, top: Path) -> Iterator[list[Path]]:
        """Gives the files of one folder at a time."""
        root = _real(top)
        ahead = [(top, root)] if root not in self._excluded.closed and self._first_visit(root) else []
        while ahead:
            folder, real = ahead.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = [each for each in listing if _may_matter(each)]
            except OSError as error:
                self._hold(folder, real, root)
                if not isinstance(error, LASTING_ERRORS):
                    self.unlisted[folder] = error
                continue
            self.entered.add(real)
            files, folders = [], []
            for entry in sorted(entries, key=lambda each: each.name):
                path = folder / entry.name
                if (target := self._target(entry, path, real / entry.name, root)) is None:
                    continue
                if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises in a folder that cannot be entered
                    folders += [(path, target)] if self._first_visit(target) else []
                elif is_candidate(entry.name) and not self._hold(path, target, root):
                    files += [path] if os.path.isfile(path) and self._first_visit(target) else []  # noqa: PTH113
            ahead += reversed(folders)
            yield files

    def _target(self, entry: os.DirEntry[str], path: Path, place: Path, root: Path) -> Path | None:
        """The real path that an entry stands for, or None if the search must not go there."""
        target, links = place, list[Path]()
        if entry.is_symlink():
            self.links.append(path)
            resolved = resolve_path(place)
            target, links = resolved.real, list(resolved.links)
        # An agent can turn any symlink on the way, if it lies where the agent writes.
        if not all(self._excluded.closed.isdisjoint(_up_to(root, each)) for each in (*links, target)):
            return None
        return None if any(self._hold(path, link, root, leads_to=target) for link in links) else target

    def _hold(self, path: Path, place: Path, root: Path, leads_to: Path | None = None) -> bool:
        """A symlink that stays in its folder is harmless, since each file there is judged by itself."""
        reopened = self._excluded.reopened
        for folder in filter(reopened.__contains__, _up_to(root, place)) if reopened else ():
            harmless = leads_to is not None and (
                leads_to.is_relative_to(folder) or leads_to in reopened[folder].kept
            )
            if not harmless and reopened[folder].may_have_planted(place):
                self.held[path] = Held(place, is_link=leads_to is not None)
                return True
        return False

    def _first_visit(self, real: Path) -> bool:
        if real in self._seen:
            return False
        self._seen.add(real)
        return True


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _can_walk(path: Path) -> bool:
    """A folder that cannot be read is left for the loader to report."""
    return os.access(path, os.R_OK) and path.is_dir()


def _may_matter(entry: os.DirEntry[str]) -> bool:
    may_be_folder = entry.is_symlink() or entry.is_dir()
    return is_searched_folder(entry.name) if may_be_folder else is_candidate(entry.name)


def _up_to(root: Path, path: Path) -> Iterator[Path]:
    """The path and the folders above it, as far as `root` if that is among them."""
    yield path
    while path not in (root, path.parent):
        path = path.parent
        yield path
