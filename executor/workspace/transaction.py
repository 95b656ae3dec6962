"""Applies a change to the owner's folder, or undoes it: files and git refs together, all or nothing.

Each one is written to a journal first. It counts as done once the run's record names it. A restart rolls
back every other one that it finds in the journal.
"""

import errno
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex

import structlog

from executor.workspace import refs
from executor.workspace.change import Change, ChangeState, RepoChange, files_from_json, repos_from_json
from executor.workspace.files import FileChange, as_json, locked, name_some, printable, write_atomically
from executor.workspace.git import GitError
from executor.workspace.scanner import STAGING_PREFIX
from executor.workspace.store import ChangeStore, RunChanges, short_digest
from executor.workspace.swap import ChangeConflict, FileSwap, overwriting, still_to_do, with_read_only_parents
from reactor_core.errors import Failure, Repairable

log = structlog.get_logger()

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_GIT_FOUND_NO_SPACE = (*map(os.strerror, _NO_SPACE), "Out of diskspace", "couldn't write")


@dataclass(frozen=True, slots=True)
class _JournalEntry:
    """An apply or an undo that is under way, with all that it takes to roll it back."""

    id: str
    run: str
    folder: str
    files: list[FileChange]
    repos: list[RepoChange]
    staged: dict[str, dict[str, str]]
    """For each repository, the owner's entries in the index that are replaced."""

    def file_in(self, store: ChangeStore) -> Path:
        return store.journal / f"{short_digest(self.folder)}-{self.id}-{self.run}.json"

    def file_swap(self) -> FileSwap:
        return FileSwap(Path(self.folder), self.files, STAGING_PREFIX + self.id)


def apply_change(store: ChangeStore, run: RunChanges, change: Change) -> None:
    """Raises `ChangeConflict` or another `Failure`, and then the folder is as it was."""
    root = Path(change.folder)
    with explained("apply the change"), exclusive(store, root):
        if change.private:  # Nothing there is the owner's, and runs go side by side: the later one wins.
            change.files = files = overwriting(root, change.files, run.blobs)
        else:
            files = still_to_do(root, change.files_for_checkout())
            _require_moved_files(run, change, files)
        with_files = {repo.path for file in files if (repo := change.repo_of(file.path))}
        repos = [
            refs.refs_still_to_move(repo, needs_same_branch=repo.path in with_files)
            for repo in change.repos
            if repo.refs or repo.path in with_files
        ]
        for repo in repos:
            if repo.refs:
                refs.copy_objects(run.git(change, repo), repo)
        change.already_there = sorted({f.path for f in change.files_for_checkout()} - {f.path for f in files})
        _commit(store, run, [change], ChangeState.APPLIED, files, repos)
        if change.repos:
            theirs = {*change.owners_files, *change.already_there}
            digests = {f.path: f.after.digest if f.after else "" for f in files if f.path not in theirs}
            with suppress(OSError):  # Without it, the owner is only asked more often.
                store.remember_written(change.folder, digests)


def _require_moved_files(run: RunChanges, change: Change, to_do: Sequence[FileChange]) -> None:
    """A file that someone else has taken away must not come back elsewhere, as it was when it was copied."""
    if not any(file.after and not file.after.is_folder for file in to_do):
        return
    missing = {file.path for file in change.files_for_checkout()} - {file.path for file in to_do}
    for other in run.changes:
        if other is not change and other.round == change.round:  # Its new files may never have been there.
            arrived = {file.path for file in other.files_for_checkout()} if other.has_arrived else set()
            missing -= {file.path for file in other.files if file.after} - arrived
    if gone := [file.path for file in change.moved_files() if file.path in missing]:
        verb = "was" if len(gone) == 1 else "were"
        raise ChangeConflict(f"{name_some(gone)} {verb} moved or removed meanwhile")


def undo_changes(store: ChangeStore, run: RunChanges, changes: Sequence[Change]) -> None:
    """Takes back applied changes of one folder, given oldest first. It refuses to lose a later edit."""
    root = Path(changes[0].folder)
    files: dict[str, FileChange] = {}
    repos: dict[str, RepoChange] = {}
    for change in changes:
        theirs = set(change.already_there)
        for file in (file for file in change.files_for_checkout() if file.path not in theirs):
            earlier = files.get(file.path, FileChange(file.path, file.before, file.before))
            if earlier.before != file.before and not (earlier.is_folder and file.is_folder):
                raise ChangeConflict.of_files([file.path])  # It was edited between two of the changes.
            files[file.path] = FileChange(file.path, file.after, earlier.after)
        for repo in (repo for repo in change.repos if repo.refs):
            moves = {ref.name: ref for ref in repos[repo.path].refs} if repo.path in repos else {}
            for ref in repo.refs:
                if ref.name in moves and moves[ref.name].old != ref.old:
                    raise ChangeConflict(f"{refs.short_name(ref.name)} was moved meanwhile")
                moves[ref.name] = replace(moves.get(ref.name) or refs.reverse(ref), old=ref.new)
            repos[repo.path] = replace(repo, refs=list(moves.values()))
    with explained("undo the change"), exclusive(store, root):
        to_move = [refs.refs_still_to_move(repo, needs_same_branch=False) for repo in repos.values()]
        to_write = still_to_do(root, files.values())
        if staged := [path for repo in to_move for path in refs.staged_entries(repo)]:
            raise ChangeConflict(f"an edit of {name_some(staged)} was staged meanwhile")
        _commit(store, run, changes, ChangeState.UNDONE, to_write, to_move)


def recover(store: ChangeStore) -> None:
    """Finishes or rolls back what an earlier process left in the journal."""
    for file in sorted(store.journal.glob("*.json")):
        try:
            with exclusive(store, Path(_read(file).folder)):
                pass
        except (OSError, Failure) as error:
            log.error("change.recovery_failed", journal=str(file), error=printable(str(error)))


@contextmanager
def exclusive(store: ChangeStore, folder: Path) -> Iterator[None]:
    """No change is half applied to the folder while the block runs."""
    with locked(folder):
        for file in store.journal.glob(f"*{short_digest(folder)}-*"):
            if file.suffix == ".json":
                entry = _read(file)
                _end(store, entry, done=_is_done(store, entry))
            else:  # The draft of an entry. Nothing had been changed yet.
                file.unlink()
        yield


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns an error of the file system into a failure that names the fix."""
    disk_full = f"cannot {what}, since the disk is full; free some space, then retry"
    try:
        yield
    except GitError as error:
        if any(text in str(error) for text in _GIT_FOUND_NO_SPACE):
            raise Repairable(f"{disk_full} ({error})") from error
        raise
    except OSError as error:
        if error.errno in _NO_SPACE:
            raise Repairable(disk_full) from error
        if error.errno == errno.EXDEV:
            raise Repairable(
                f"cannot {what}, since it reaches into another file system that is mounted in the workspace; "
                "use that folder as the workspace, or set in_place: true"
            ) from error
        raise Repairable(f"cannot {what}: {printable(str(error))}") from error


def _commit(
    store: ChangeStore,
    run: RunChanges,
    changes: Sequence[Change],
    state: ChangeState,
    files: list[FileChange],
    repos: list[RepoChange],
) -> None:
    folder, repos = changes[0].folder, [repo for repo in repos if repo.refs]
    entry = _JournalEntry(
        id=token_hex(8),
        run=run.folder.name,
        folder=folder,
        files=with_read_only_parents(Path(folder), files),
        repos=repos,
        staged={repo.path: refs.staged_entries(repo) for repo in repos},
    )
    swap, earlier = entry.file_swap(), [change.state for change in changes]
    try:
        store.journal.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(entry.file_in(store), as_json(entry))
        if files:
            swap.stage(run.blobs, for_owner=True)
            swap.swap()
            swap.sync()
        for repo in repos:
            refs.move_refs(repo, f"reactor: {state}")
        for change in changes:
            change.state = state
        run.last_transaction = entry.id
        run.save()
    except BaseException as error:
        # Saving can fail after the record is in place, and the record alone decides.
        if run.last_transaction != entry.id or not _is_done(store, entry):
            for change, was in zip(changes, earlier, strict=True):
                change.state = was
            run.last_transaction = ""
            _end(store, entry, done=False)
            raise
        if not isinstance(error, OSError):
            raise
    try:
        _end(store, entry, done=True)
    except OSError as error:  # The change has arrived. The next use of the folder removes what is left.
        log.warning("change.clean_up_failed", folder=printable(folder), error=printable(str(error)))


def _is_done(store: ChangeStore, entry: _JournalEntry) -> bool:
    return store.of_run(entry.run).last_transaction == entry.id


def _end(store: ChangeStore, entry: _JournalEntry, *, done: bool) -> None:
    if done:
        entry.file_swap().clean_up()
    else:
        _roll_back(entry)
    entry.file_in(store).unlink(missing_ok=True)


def _roll_back(entry: _JournalEntry) -> None:
    swap, spare_folder = entry.file_swap(), Path(entry.folder, f"reactor-saved-{entry.id}")
    try:
        if displaced := swap.roll_back(spare_folder):
            log.warning(
                "change.originals_saved",
                files=name_some(displaced),
                folder=printable(str(spare_folder)),
                hint="they were written during an interrupted change; the folder has the earlier ones",
            )
        swap.clean_up()  # On a full disk, this makes the room that git needs.
        for repo in entry.repos:
            refs.move_refs_back(repo, entry.staged[repo.path])
    except (OSError, GitError) as error:
        raise Repairable(
            f"a change to {printable(entry.folder)} was interrupted, and is only partly taken back: "
            f"{printable(str(error))}; mend that, and the next run or restart takes back the rest"
        ) from error


def _read(file: Path) -> _JournalEntry:
    try:
        data = json.loads(file.read_bytes())
        return _JournalEntry(
            **data | {"files": files_from_json(data["files"]), "repos": repos_from_json(data["repos"])}
        )
    except (ValueError, KeyError, TypeError):
        raise Repairable(
            f"{file} is damaged, so an interrupted change cannot be taken back; "
            f"look for a folder {STAGING_PREFIX}* in the workspace, and then delete this file"
        ) from None
