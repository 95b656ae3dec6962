"""The folders that agents may write, which are closed to new rule files.

A workspace may lie inside a served folder. A rule planted there would run with the owner's powers, so
such a folder keeps the rule files that it had before an agent first could write, and gains no others.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from reactor.rules.loading.discovery import ExcludedFolders
from reactor.store.state import StateMap


class AgentWritableFolders:
    def __init__(self, state_map: StateMap, paths: Sequence[Path], home: Path) -> None:
        self._state_map = state_map
        self._home = home
        self.closure = ExcludedFolders()
        self.keep_only(
            file for file in self._stored_files() if any(file.is_relative_to(path) for path in paths)
        )

    def claim(self, folder: Path, rule_files: Iterable[Path]) -> None:
        """Stays claimed after its rule is gone, since what the agent wrote stays too."""
        real = folder.resolve()
        if real not in self.closure.folders and not real.is_relative_to(self._home):
            kept = [file for file in rule_files if file.resolve().is_relative_to(real)]
            self._state_map.put(str(real), list(map(str, kept)))
            self.closure = ExcludedFolders(self.closure.folders | {real}, self.closure.kept.union(kept))

    def keep_only(self, served: Iterable[Path]) -> None:
        """A file that is gone or not served has no guard, so it cannot be trusted again."""
        kept = frozenset(served).intersection(self._stored_files())
        if kept == self.closure.kept and self.closure.folders:
            return
        for folder, files in list(self._state_map.items()):
            if (left := [file for file in files if Path(file) in kept]) != files:
                self._state_map.put(folder, left)
        self.closure = ExcludedFolders(frozenset([self._home, *map(Path, self._state_map)]), kept)

    def _stored_files(self) -> list[Path]:
        return [Path(file) for files in self._state_map.values() for file in files]
