"""Keeps the changes of runs in Reactor's home, within a limit of age and size."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from hashlib import blake2b
from pathlib import Path

from executor.workspace.change import WORK, Change, RepoChange
from executor.workspace.files import Blobs, remove_tree, sync_to_disk, write_atomically
from executor.workspace.git import Git, c_quoted

_FORMAT = 1
_RECORD = "changes.json"
_MAX_REMEMBERED_FILES = 20_000


def short_digest(text: str | Path) -> str:
    """A folder name that stands for a path or an address."""
    return blake2b(os.fsencode(text), digest_size=8).hexdigest()


class RunChanges:
    """The changes of one run, oldest first, with the contents and the commits that they need."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = Blobs(folder / "blobs")
        self.changes: list[Change] = []
        self.last_transaction = ""
        """Saved with the state of the changes, so that a restart can tell whether an apply was finished."""
        with suppress(FileNotFoundError):
            stored = json.loads((folder / _RECORD).read_bytes())
            self.changes = [Change.from_json(change) for change in stored["changes"]]
            self.last_transaction = stored["last_transaction"]

    def work(self, round: int | None = None) -> Change | None:
        """The agent's latest change."""
        found = (each for each in reversed(self.changes) if each.step == WORK and round in (None, each.round))
        return next(found, None)

    def save(self) -> None:
        if not (self.folder / _RECORD).exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_to_disk([self.folder.parent])
        self.blobs.sync()
        changes = [asdict(change) for change in self.changes]
        record = {"format": _FORMAT, "changes": changes, "last_transaction": self.last_transaction}
        write_atomically(self.folder / _RECORD, json.dumps(record).encode())

    def git(self, change: Change, repo: RepoChange) -> Git:
        """Git in the owner's repository or the mirror. It also sees the new commits, and writes only here."""
        git = Git(Path(change.mirror or repo.path))
        objects = self.folder / "objects" / short_digest(change.mirror or repo.path)
        (objects / "pack").mkdir(mode=0o700, parents=True, exist_ok=True)
        theirs = git.path("--git-common-dir") / "objects"
        return git.with_env(
            GIT_OBJECT_DIRECTORY=objects, GIT_ALTERNATE_OBJECT_DIRECTORIES=c_quoted(str(theirs))
        )

    def size(self) -> int:
        """The bytes that it takes on disk."""
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).lstat().st_size
        return total

    def drop_contents(self) -> None:
        """Keeps only the list of files. The changes can then no longer be shown or undone."""
        for change in self.changes:
            change.undoable = False
        self.save()
        remove_tree(self.blobs.folder)


class ChangeStore:
    """The folder `changes` of a home, with one folder for each run that changed something."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "changes"
        self.journal = self.folder / ".journal"
        """Holds a file for each apply or undo that is under way."""
        self._sizes: dict[str, tuple[float, int]] = {}

    def of_run(self, key: str) -> RunChanges:
        return RunChanges(self.folder / key)

    def has(self, key: str) -> bool:
        return (self.folder / key / _RECORD).exists()

    def written_by_runs(self, workspace: str) -> dict[str, str]:
        """The digest that a run last gave each file of the workspace. That is not the owner's work."""
        with suppress(FileNotFoundError, ValueError):
            written: dict[str, str] = json.loads(self._written_file(workspace).read_bytes())
            return written
        return {}

    def remember_written(self, workspace: str, digests: dict[str, str]) -> None:
        earlier = {path: d for path, d in self.written_by_runs(workspace).items() if path not in digests}
        latest = dict([*earlier.items(), *digests.items()][-_MAX_REMEMBERED_FILES:])
        (file := self._written_file(workspace)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, json.dumps(latest).encode(), durable=False)

    def prune(self, *, before: float, max_size: int, keep: Callable[[str], bool]) -> list[str]:
        """Removes old changes, and then the oldest until the rest fit. Returns the keys of the latter."""
        if not self.folder.exists() or any(self.journal.glob("*.json")):
            return []
        sizes = {}
        for entry in os.scandir(self.folder):
            if not entry.name.startswith("."):
                changed, known = entry.stat().st_mtime, self._sizes.get(entry.name)
                fresh = known and known[0] == changed
                sizes[entry.name] = known if known and fresh else (changed, self.of_run(entry.name).size())
        total, for_size = sum(size for _, size in sizes.values()), []
        for key, (changed, size) in sorted(sizes.items(), key=lambda item: item[1]):
            if (changed < before or total > max_size) and not keep(key):
                (self.folder / key / _RECORD).unlink(missing_ok=True)
                remove_tree(self.folder / key)
                total -= size
                del sizes[key]
                for_size += [key] * (changed >= before)
        self._sizes = sizes
        return for_size

    def _written_file(self, workspace: str) -> Path:
        return self.folder / ".written" / f"{short_digest(workspace)}.json"
