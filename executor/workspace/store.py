"""Keeps the changes of runs in Reactor's home, within a limit of age and size."""

import json
import os
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from executor.workspace.change import WORK, Change, RepoChange
from executor.workspace.files import Blobs, as_json, remove_tree, sync_to_disk, write_atomically
from executor.workspace.git import Git, c_quoted

_FORMAT = 1
_RECORD, _DRAFT = "changes.json", "draft.json"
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

    def add(self, change: Change) -> None:
        """Saves it, also if it is there already."""
        if change not in self.changes:
            self.changes.append(change)
        self.save()

    def save(self) -> None:
        record = {"format": _FORMAT, "changes": self.changes, "last_transaction": self.last_transaction}
        self._write(_RECORD, record)

    def draft(self) -> Change | None:
        """What a step that never ended had written by its last tool call."""
        with suppress(FileNotFoundError):
            return Change.from_json(json.loads((self.folder / _DRAFT).read_bytes()))
        return None

    def save_draft(self, draft: Change) -> None:
        self._write(_DRAFT, draft)

    def drop_draft(self) -> None:
        (self.folder / _DRAFT).unlink(missing_ok=True)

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
        return _size_of(self.folder)

    def drop_contents(self) -> None:
        """The changes can no longer be shown or undone. Follow-ups need the contents until the run ends."""
        for change in self.changes:
            change.undoable = False
        with suppress(OSError):  # The change has arrived, so the run must not fail. Pruning removes it whole.
            self.save()

    def unused_files(self) -> list[Path]:
        """The contents that no change needs: those of replaced recordings, and those that were dropped."""
        if (self.folder / _DRAFT).exists():  # A retry needs it.
            return []
        if not self.changes:
            return [self.folder]
        files = (file for change in self.changes if change.undoable for file in change.files)
        used = {state.digest for file in files for state in (file.before, file.after) if state}
        unused = [blob for blob in self.blobs.folder.glob("*") if blob.name not in used]
        if not any(change.undoable for change in self.changes):
            unused += self.folder.glob("objects")
        return unused

    def _write(self, name: str, record: object) -> None:
        if not (self.folder / name).exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_to_disk([self.folder.parent])
        self.blobs.sync()
        write_atomically(self.folder / name, as_json(record))


@dataclass(frozen=True, slots=True, order=True)
class _Usage:
    """When a run's changes were last saved, and how many bytes they take."""

    saved: float
    size: int


class ChangeStore:
    """The folder `changes` of a home, with one folder for each run that changed something."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "changes"
        self.journal = self.folder / ".journal"
        """Holds a file for each apply or undo that is under way. Its name ends with the run's key."""
        self._finished: dict[str, _Usage] = {}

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

    def prune(
        self, *, before: float, max_size: int, keep: Callable[[str], bool], last: Container[str] = ()
    ) -> list[str]:
        """Removes old changes, and then the oldest until the rest fit. Returns the keys of the latter.

        One that is past the limit by itself goes first, and takes no other with it. The keys in `last`
        go only after all others.
        """

        def is_needed(key: str) -> bool:
            return keep(key) or any(file.stem.endswith(f"-{key}") for file in self.journal.glob("*.json"))

        keys = (folder.name for folder in self.folder.glob("[!.]*"))
        usage = {key: found for key in keys if (found := self._tidy(key, is_needed))}
        self._finished = {key: known for key, known in self._finished.items() if key in usage}
        total, for_size = sum(each.size for each in usage.values() if each.size <= max_size), []
        for key, each in sorted(usage.items(), key=lambda item: (item[0] in last, item[1])):
            if (each.saved < before or max(total, each.size) > max_size) and not is_needed(key):
                (self.folder / key / _RECORD).unlink(missing_ok=True)
                remove_tree(self.folder / key)
                total -= each.size if each.size <= max_size else 0
                for_size += [key] * (each.saved >= before)
        return for_size

    def _tidy(self, key: str, is_needed: Callable[[str], bool]) -> _Usage | None:
        """Removes what a finished run does not use, once after each save. None if nothing is left."""
        folder = self.folder / key
        try:
            saved = (folder / _RECORD if self.has(key) else folder).stat().st_mtime
        except FileNotFoundError:
            return None
        if (known := self._finished.get(key)) and known.saved == saved:
            return known
        if is_needed(key):
            return _Usage(saved, _size_of(folder))
        with suppress(ValueError, KeyError, TypeError):  # A damaged record goes when it is old.
            unused = self.of_run(key).unused_files()
            if unused and is_needed(key):  # A retry has just begun.
                return _Usage(saved, _size_of(folder))
            for path in unused:
                remove_tree(path)
        self._finished[key] = _Usage(saved, _size_of(folder))
        return self._finished[key] if folder.exists() else None

    def _written_file(self, workspace: str) -> Path:
        return self.folder / ".written" / f"{short_digest(workspace)}.json"


def _size_of(top: Path) -> int:
    total = 0
    for folder, _, names in os.walk(top):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(f"{folder}/{name}").st_size
    return total
