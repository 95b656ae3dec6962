"""The folders that agents may write directly, which are closed to new rule files.

Such a folder may lie inside a served one. A rule planted there would run with the owner's powers, so
the folder keeps the rule files that it had before an agent could write, and gains no others. When it
opens again, the others wait until the owner has saved or touched them.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from reactor.rules.loading.search import ExcludedFolders, Reopening
from reactor.store.state import Namespace, StateStore


class AgentWritableFolders:
    """Stores the closed folders, the rules that write them, and the reopened ones.

    `excluded` tells the search for rules. It is replaced whenever it changes.
    """

    def __init__(self, state_store: StateStore, paths: Sequence[Path], home: Path) -> None:
        self._kept_by_folder = state_store.state_map(Namespace.AGENT_WRITABLE_FOLDERS)
        self.by_rule = state_store.state_map(Namespace.AGENT_WRITABLE_FOLDERS, "writers")
        """The real paths that each rule keeps closed."""
        self._reopened = state_store.state_map(Namespace.AGENT_WRITABLE_FOLDERS, "reopened")
        self._home = home
        self._update()
        self.forget_files({file for file in self.excluded.kept if not any(map(file.is_relative_to, paths))})

    def close(self, rule: str, folders: Iterable[Path], rule_files: Iterable[Path]) -> set[str]:
        """Closes folders that the rule can write, and returns their real paths."""
        reals = {str(real) for real in map(Path.resolve, folders) if not real.is_relative_to(self._home)}
        if not reals.issubset(before := self.by_rule.get(rule, ())):
            self.by_rule.put(rule, sorted(reals.union(before)))
        if new := [real for real in reals if real not in self._kept_by_folder]:
            files = {str(file): file.resolve() for file in rule_files}
            for real in new:
                self._kept_by_folder.put(
                    real, [file for file, at in files.items() if at.is_relative_to(real)]
                )
                self._reopened.remove(real)
            self._update()
        return reals

    def release(self, rule: str, keep: Collection[str]) -> None:
        """The rule can no longer write any folder but those in `keep`."""
        if keep:
            self.by_rule.put(rule, sorted(keep))
        else:
            self.by_rule.remove(rule)

    def reopen_unwritten(self) -> set[str]:
        """Opens and returns the folders that no rule keeps closed. OSError means an unwritable home."""
        if unwritten := set(self._kept_by_folder).difference(*self.by_rule.values()):
            now = self._file_time()
            for folder in unwritten:
                kept = [os.path.realpath(file) for file in self._kept_by_folder[folder]]
                self._reopened.put(folder, {"time_ns": now, "kept": kept})
                self._kept_by_folder.remove(folder)
            self._update()
        return unwritten

    def forget_reopened(self, folders: Collection[Path]) -> None:
        """These hold nothing of an agent's any more, and become folders like any other."""
        if folders:
            for folder in folders:
                self._reopened.remove(str(folder))
            self._update()

    def forget_files(self, unprotected: Collection[Path]) -> None:
        """A file at one of these paths is no longer known to be the owner's."""
        if unprotected:
            for folder, files in list(self._kept_by_folder.items()):
                if (left := [file for file in files if Path(file) not in unprotected]) != files:
                    self._kept_by_folder.put(folder, left)
            self._update()

    def _update(self) -> None:
        self.excluded = ExcludedFolders(
            closed=frozenset([self._home, *map(Path, self._kept_by_folder)]),
            kept=frozenset(Path(file) for files in self._kept_by_folder.values() for file in files),
            reopened={
                Path(folder): Reopening(stored["time_ns"], frozenset(map(Path, stored["kept"])))
                for folder, stored in self._reopened.items()
            },
        )

    def _file_time(self) -> int:
        """Files are dated by a coarser clock than `time.time_ns`, which can be ahead of a later write."""
        with TemporaryFile(dir=self._home) as file:
            return os.fstat(file.fileno()).st_ctime_ns
