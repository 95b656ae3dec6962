"""Which parts of the file system a sandboxed command may read or write."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class PathAccess(IntEnum):
    """What a command may do with a path. Each level includes those below it."""

    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Layout:
    """A table of real paths and their access. Any other path has the access of its nearest listed parent."""

    entries: dict[Path, PathAccess] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)  # symlinks on the way to entries, and their text

    def access(self, path: Path) -> PathAccess:
        access = self.entries.get(path)
        return self.inherited_access(path) if access is None else access

    def inherited_access(self, path: Path) -> PathAccess:
        """What the path would have without an entry of its own."""
        return next((self.entries[p] for p in path.parents if p in self.entries), PathAccess.NONE)

    def inside(self, folder: Path) -> list[Path]:
        """The entries at or below the folder."""
        depth = len(folder.parts)
        return [path for path in self.entries if path.parts[:depth] == folder.parts]

    def hide(self, folder: Path, keep: set[Path]) -> None:
        for path in set(self.inside(folder)) - keep:
            del self.entries[path]
        self.entries[folder] = PathAccess.NONE

    def boundaries(self) -> list[tuple[Path, PathAccess]]:
        """The entries that differ from their parent folder, outer ones first."""
        found = [
            (path, access) for path, access in self.entries.items() if access != self.inherited_access(path)
        ]
        return sorted(found, key=lambda entry: entry[0].parts)

    def unmovable_folders(self) -> set[Path]:
        """The writable folders above protected paths. By renaming one, a command could replace the path."""
        protected = [path for path, access in self.boundaries() if access is not PathAccess.WRITE]
        return {
            above for path in protected for above in path.parents if self.access(above) is PathAccess.WRITE
        }


@dataclass(frozen=True, slots=True)
class ResolvedPath:
    """Where a path leads, and by which symlinks."""

    real: Path
    links: tuple[Path, ...]


_MAX_LINKS = 40  # the kernel's own limit


def resolve_path(path: Path, on_host: Callable[[Path], Path] | None = None) -> ResolvedPath:
    """Resolves a path as the kernel does, and records each symlink. `on_host` finds what a mount shows."""
    real, links = Path("/"), list[Path]()
    ahead = list(reversed(path.absolute().parts))
    while ahead:
        name = ahead.pop()
        step = real.parent if name == ".." else real / name
        try:
            target = (on_host(step) if on_host else step).readlink() if len(links) < _MAX_LINKS else None
        except OSError:  # no symlink
            target = None
        if target is None:
            real = step
        else:
            links.append(step)
            ahead += reversed(target.parts)
    return ResolvedPath(real, tuple(links))
