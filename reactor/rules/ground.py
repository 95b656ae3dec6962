"""The folders that agents may write, which are closed to new rule files.

A workspace may lie inside a served folder. A rule planted there would run with the owner's powers, so
such a folder keeps the rule files that it had before an agent first could write, and gains no others.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reactor.store.shelves import Drawer


@dataclass(frozen=True, slots=True)
class Closure:
    folders: frozenset[Path] = frozenset()
    """Real paths, which the search for rule files does not enter."""
    kept: frozenset[Path] = frozenset()
    """The rule files in them that are served all the same, and that no agent may change."""


class AgentGround:
    def __init__(self, drawer: Drawer, paths: Sequence[Path], home: Path) -> None:
        self._drawer = drawer
        self._home = home
        self.closure = Closure()
        self.keep_only(
            file for file in self._stored_files() if any(file.is_relative_to(path) for path in paths)
        )

    def claim(self, folder: Path, rule_files: Iterable[Path]) -> None:
        """Stays claimed after its rule is gone, since what the agent wrote stays too."""
        real = folder.resolve()
        if real not in self.closure.folders and not real.is_relative_to(self._home):
            kept = [file for file in rule_files if file.resolve().is_relative_to(real)]
            self._drawer.put(str(real), list(map(str, kept)))
            self.closure = Closure(self.closure.folders | {real}, self.closure.kept.union(kept))

    def keep_only(self, served: Iterable[Path]) -> None:
        """A file that is gone or not served has no guard, so it cannot be trusted again."""
        kept = frozenset(served).intersection(self._stored_files())
        if kept == self.closure.kept and self.closure.folders:
            return
        for folder, files in list(self._drawer.items()):
            if (left := [file for file in files if Path(file) in kept]) != files:
                self._drawer.put(folder, left)
        self.closure = Closure(frozenset([self._home, *map(Path, self._drawer)]), kept)

    def _stored_files(self) -> list[Path]:
        return [Path(file) for files in self._drawer.values() for file in files]
