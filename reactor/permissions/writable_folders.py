"""The folders that agents may write, which are closed to new rule files.

A workspace may lie inside a served folder. A rule planted there would run with the owner's powers, so
such a folder keeps the rule files that it had before an agent first could write, and gains no others.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from reactor.rules.loading.discovery import ExcludedFolders
from reactor.store.state import StateMap


class AgentWritableFolders:
    """Stores each such folder with the rule files that it had. `excluded` tells the search for rules."""

    def __init__(self, kept_by_folder: StateMap, paths: Sequence[Path], home: Path) -> None:
        self._kept_by_folder = kept_by_folder
        self._home = home
        self.excluded = ExcludedFolders()
        self.keep_only(
            file for file in self._stored_files() if any(file.is_relative_to(path) for path in paths)
        )

    def add(self, folder: Path, rule_files: Iterable[Path]) -> None:
        """The folder stays closed after its rule is gone, since what the agent wrote stays too."""
        real = folder.resolve()
        if real not in self.excluded.folders and not real.is_relative_to(self._home):
            kept = [file for file in rule_files if file.resolve().is_relative_to(real)]
            self._kept_by_folder.put(str(real), list(map(str, kept)))
            self.excluded = ExcludedFolders(self.excluded.folders | {real}, self.excluded.kept.union(kept))

    def keep_only(self, served: Iterable[Path]) -> None:
        """Forgets the other rule files. Nothing protects a file that is gone or not served."""
        kept = frozenset(served).intersection(self._stored_files())
        if kept == self.excluded.kept and self.excluded.folders:
            return
        for folder, files in list(self._kept_by_folder.items()):
            if (left := [file for file in files if Path(file) in kept]) != files:
                self._kept_by_folder.put(folder, left)
        self.excluded = ExcludedFolders(frozenset([self._home, *map(Path, self._kept_by_folder)]), kept)

    def _stored_files(self) -> list[Path]:
        return [Path(file) for files in self._kept_by_folder.values() for file in files]
