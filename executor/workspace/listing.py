"""The state of a tree of files at one moment, and the paths in which two such states differ."""

import io
import marshal
import stat
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from executor.workspace import scanner
from executor.workspace.scanner import Row
from reactor_core.errors import Repairable

TICK = 0.012
"""File times advance in steps of up to this many seconds, so two writes within one look alike."""
LARGE_TREE = 5000
"""From this many files on, a tree is listed by a process of its own."""
_NO_ROWS = scanner.encode({})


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
        arguments = (prefix, list(roots), skip, time.time_ns() - int(TICK * 1e9), max_files)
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
        for folder in self.folders.keys() | other.folders.keys():
            if self.folders.get(folder) != other.folders.get(folder):
                changed = self.rows(folder).items() ^ other.rows(folder).items()
                paths.update(f"{folder}/{name}" for name, _ in changed)
        return paths

    def refresh(
        self, prefix: str, roots: Sequence[str], folders: Iterable[str], skip: frozenset[str]
    ) -> None:
        """Reads these folders again, but not those below them."""
        for folder in sorted(folders):
            self._decoded.pop(folder, None)
            self.folders.pop(folder, None)
            row = self.get(folder)
            if folder in roots or (row and stat.S_ISDIR(row[0])):
                self.folders[folder] = scanner.encode(scanner.read_folder(prefix, folder, skip))

    def folders_with(self, name: str) -> Iterator[str]:
        """The folders that hold an entry of this name."""
        encoded = name.encode()
        return (
            folder for folder, rows in self.folders.items() if encoded in rows and name in self.rows(folder)
        )
