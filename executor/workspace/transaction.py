"""Applies a change to the owner's folder, or undoes it: files and git refs together, all or nothing.

Each one is written to a journal first. It counts as done once the run's record names it. A restart rolls
back every other one that it finds in the journal.
"""

import errno
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from secrets import token_hex

import structlog

from executor.workspace import refs
from executor.workspace.change import Change, ChangeState, RepoChange, files_from_json, repos_from_json
from executor.workspace.files import FileChange, printable, try_lock, write_atomically
from executor.workspace.scanner import STAGING_PREFIX
from executor.workspace.store import ChangeStore, RunChanges
from executor.workspace.swap import FileSwap, overwriting, still_to_do
from reactor_core.errors import Failure, Repairable

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class _JournalEntry:
    id: str
    run: str
    folder: str
    files: list[FileChange]
    repos: list[RepoChange]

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


def undo_changes(store: ChangeStore, run: RunChanges, changes: Sequence[Change]) -> None:
    """Takes back applied changes of one folder, given oldest first. It refuses to lose a later edit."""
    root = Path(changes[0].folder)
    files: dict[str, FileChange] = {}
    repos: dict[str, RepoChange] = {}
    for change in changes:
        theirs = set(change.already_there)
        for file in (file for file in change.files_for_checkout() if file.path not in theirs):
            files[file.path] = FileChange(file.path, file.after, files.get(file.path, file.reversed()).after)
        for repo in (repo for repo in change.repos if repo.refs):
            moves = {ref.name: ref for ref in repos[repo.path].refs} if repo.path in repos else {}
            for ref in repo.refs:
                moves[ref.name] = replace(moves.get(ref.name) or refs.reverse(ref), old=ref.new)
            repos[repo.path] = replace(repo, refs=list(moves.values()))
    with explained("undo the change"), exclusive(store, root):
        to_move = [refs.refs_still_to_move(repo, needs_same_branch=False) for repo in repos.values()]
        _commit(store, run, changes, ChangeState.UNDONE, still_to_do(root, files.values()), to_move)


def recover(store: ChangeStore) -> None:
    """Finishes or rolls back what an earlier process left in the journal."""
    for file in sorted(store.journal.glob("*.json")):
        entry = _read(file)
        try:
            with exclusive(store, Path(entry.folder)):
                pass
        except (OSError, Failure) as error:
            log.error("change.recovery_failed", folder=printable(entry.folder), error=str(error))


@contextmanager
def exclusive(store: ChangeStore, folder: Path) -> Iterator[None]:
    """No change is half applied to the folder while the block runs."""
    lock = try_lock(folder, wait=True)
    assert lock is not None
    try:
        for file in store.journal.glob("*.json"):
            with suppress(FileNotFoundError):  # It was another folder's, and has just ended.
                if (entry := _read(file)).folder == str(folder):
                    _end(store, entry, done=store.of_run(entry.run).last_transaction == entry.id)
        yield
    finally:
        os.close(lock)


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turns an error of the file system into a failure that names the fix."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Repairable(f"cannot {what}, since the disk is full; free some space, then retry") from error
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
    entry = _JournalEntry(
        token_hex(8), run.folder.name, changes[0].folder, files, [r for r in repos if r.refs]
    )
    store.journal.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(store.journal / f"{entry.id}.json", json.dumps(asdict(entry)).encode())
    swap, earlier = entry.file_swap(), [change.state for change in changes]
    try:
        if files:
            swap.stage(run.blobs, for_owner=True)
            swap.swap()
            swap.sync()
        for repo in entry.repos:
            refs.move_refs(repo, f"reactor: {state}")
        for change in changes:
            change.state = state
        run.last_transaction = entry.id
        run.save()
    except BaseException:
        for change, was in zip(changes, earlier, strict=True):
            change.state = was
        run.last_transaction = ""
        _end(store, entry, done=False)
        raise
    _end(store, entry, done=True)


def _end(store: ChangeStore, entry: _JournalEntry, *, done: bool) -> None:
    swap = entry.file_swap()
    if not done:
        swap.roll_back()
        for repo in entry.repos:
            refs.move_refs_back(repo)
    swap.clean_up()
    (store.journal / f"{entry.id}.json").unlink()


def _read(file: Path) -> _JournalEntry:
    data = json.loads(file.read_bytes())
    return _JournalEntry(
        **data | {"files": files_from_json(data["files"]), "repos": repos_from_json(data["repos"])}
    )
