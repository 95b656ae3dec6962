"""The state of a tree of files at one moment, and the paths in which two such states differ."""

import io
import marshal
import re
import stat
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from executor.workspace import scanner
from executor.workspace.scanner import Row
from reactor_core.errors import Repairable

TICK = 0.012
"""File times advance in steps of up to this many seconds, so two writes within one look alike."""
LARGE_TREE = 5000
"""From this many files on, a tree is listed by a process of its own."""
_NO_ROWS = scanner.encode({})


def time_to_settle(ctime_ns: int) -> float:
    """Seconds until a write is sure to give a file another time than this one. It is 0 from then on."""
    tick = TICK if ctime_ns % 10**9 else 2
    return max(0, min(tick, ctime_ns / 1e9 + tick - time.time()))


@dataclass(slots=True)
class Listing:
    """The entries of each folder, by absolute path. They stay encoded, since most folders never change."""

    folders: dict[str, bytes] = field(default_factory=dict)
    count: int = 0
    size: int = 0
    recent: list[str] = field(default_factory=list)
    """Files that were written so shortly before the scan that a further write might not show."""
    unreadable: list[str] = field(default_factory=list)
    _decoded: dict[str, dict[str, Row]] = field(default_factory=dict)

    @classmethod
    def scan(
        cls, prefix: str, roots: Sequence[str], skip: frozenset[str], *, expected: int, max_files: int
    ) -> "Listing":
        """Lists `prefix + root` for each root. It stops early past `max_files`."""
        arguments = (prefix, list(roots), skip, _recent_ns(), max_files)
        if expected < LARGE_TREE:
            return cls(*scanner.scan(*arguments))
        program = [sys.executable, "-I", "-S", scanner.__file__]
        done = subprocess.run(program, input=marshal.dumps(arguments), capture_output=True)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Repairable(f"the files of {roots[0]} cannot be listed: {cause}")
        listing, parts = cls(), io.BytesIO(done.stdout)
        while parts.tell() < len(done.stdout):
            folders, count, size, recent, unreadable = marshal.load(parts)
            listing.folders |= folders
            listing.count += count
            listing.size += size
            listing.recent += recent
            listing.unreadable += unreadable
        return listing

    def stored(self) -> scanner.Totals:
        return self.folders, self.count, self.size, self.recent, self.unreadable

    def rows(self, folder: str) -> dict[str, Row]:
        if folder not in self._decoded:
            self._decoded[folder] = marshal.loads(self.folders.get(folder, _NO_ROWS))
        return self._decoded[folder]

    def get(self, path: str) -> Row | None:
        folder, _, name = path.rpartition("/")
        return self.rows(folder).get(name)

    def differences(self, other: "Listing") -> set[str]:
        """The paths that only one of the two has, or that have changed between them."""
        paths: set[str] = set()
        for folder in {folder for folder, _ in self.folders.items() ^ other.folders.items()}:
            changed = self.rows(folder).items() ^ other.rows(folder).items()
            paths.update(f"{folder}/{name}" for name, _ in changed)
        return paths

    def refresh(
        self, prefix: str, roots: Sequence[str], folders: Collection[str], skip: frozenset[str]
    ) -> list[str]:
        """Reads these folders again, and those below them that it lacks. Returns their recent files."""
        waiting, recent = sorted(folders, reverse=True), []
        while waiting:
            self._decoded.pop(folder := waiting.pop(), None)
            self.folders.pop(folder, None)
            # Its parent was read first, so no path leads through what has become a symlink.
            if folder in roots or ((row := self.get(folder)) and stat.S_ISDIR(row[0])):
                found = Listing(*scanner.scan(prefix, below := [folder], skip, _recent_ns(), 0))
                self.folders |= found.folders
                recent += found.recent
                waiting += (each for each in below if each not in self.folders and each not in folders)
        return recent

    def without(self, trees: Iterable[str]) -> "Listing":
        """A copy that lacks these folders, and all below them."""
        folders, waiting = dict(self.folders), list(trees)
        while waiting:
            if folders.pop(folder := waiting.pop(), None):
                rows = self.rows(folder).items()
                waiting += (f"{folder}/{name}" for name, row in rows if stat.S_ISDIR(row[0]))
        return replace(self, folders=folders, _decoded={})

    def files_named(self, parts: Collection[str]) -> Iterator[str]:
        """The files whose name, in lower case, holds one of these texts."""
        search = re.compile("|".join(map(re.escape, parts))).search
        for folder, rows in self.folders.items():
            if search("/".join(marshal.loads(rows)).lower()):
                for name, row in self.rows(folder).items():
                    if search(name.lower()) and not stat.S_ISDIR(row[0]):
                        yield f"{folder}/{name}"

    def folders_with(self, name: str) -> Iterator[str]:
        """The folders that hold an entry of this name."""
        encoded = name.encode()
        return (
            folder for folder, rows in self.folders.items() if encoded in rows and name in self.rows(folder)
        )


def _recent_ns() -> int:
    return time.time_ns() - int(TICK * 1e9)
