"""Access to the whole file system, as a table of real paths in which the nearest entry decides."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Layout:
    entries: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)  # symlinks on the way to entries, and their text

    def access(self, path: Path) -> Access:
        access = self.entries.get(path)
        return self.around(path) if access is None else access

    def around(self, path: Path) -> Access:
        """What the path would have without an entry of its own."""
        return next((self.entries[p] for p in path.parents if p in self.entries), Access.NONE)

    def inside(self, folder: Path) -> list[Path]:
        """The entries at or below the folder."""
        depth = len(folder.parts)
        return [path for path in self.entries if path.parts[:depth] == folder.parts]

    def hide(self, folder: Path, keep: set[Path]) -> None:
        for path in set(self.inside(folder)) - keep:
            del self.entries[path]
        self.entries[folder] = Access.NONE

    def changes(self) -> list[tuple[Path, Access]]:
        """The entries that differ from what is around them, outer ones first."""
        found = [(path, access) for path, access in self.entries.items() if access != self.around(path)]
        return sorted(found, key=lambda entry: entry[0].parts)

    def pinned(self) -> set[Path]:
        """The writable folders above guarded paths. Renaming one would let a command put its own there."""
        guarded = [path for path, access in self.changes() if access is not Access.WRITE]
        return {above for path in guarded for above in path.parents if self.access(above) is Access.WRITE}


@dataclass(frozen=True, slots=True)
class Route:
    """Where a path leads, and by which symlinks."""

    real: Path
    links: tuple[Path, ...]


_MOST_LINKS = 40  # the kernel's own limit


def follow(path: Path) -> Route:
    real, links = Path("/"), list[Path]()
    ahead = list(reversed(path.absolute().parts))
    while ahead:
        name = ahead.pop()
        step = real.parent if name == ".." else real / name
        try:
            target = step.readlink() if len(links) < _MOST_LINKS else None
        except OSError:  # no symlink
            target = None
        if target is None:
            real = step
        else:
            links.append(step)
            ahead += reversed(target.parts)
    return Route(real, tuple(links))
