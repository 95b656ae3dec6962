"""Moves the branches and tags of the owner's repository, and keeps its index in step."""

import os
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from executor.workspace.change import RefChange, RepoChange
from executor.workspace.git import Git, GitError
from executor.workspace.swap import ChangeConflict

DETACHED = "HEAD"
LIST_REFS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_INDEX_TRIES = 20  # An editor's `git status` holds the index for a moment.


@dataclass(frozen=True, slots=True)
class RepoState:
    """Where the refs of a repository stand."""

    head: str
    """The branch that is checked out, or `HEAD` if none is."""
    refs: dict[str, str]

    @classmethod
    def parse(cls, head: str, commit: str, listed: Iterable[str]) -> "RepoState":
        refs = {name: id for id, _, name in (line.partition(" ") for line in listed if line)}
        return cls(head, refs) if head else cls(DETACHED, refs | {DETACHED: commit})

    @classmethod
    def read(cls, git: Git) -> "RepoState":
        listed = git.line(*LIST_REFS).split("\n")
        head = git.line("symbolic-ref", "-q", "HEAD", check=False)
        return cls.parse(head, "" if head else git.line("rev-parse", "HEAD"), listed)

    @property
    def commit(self) -> str:
        return self.refs.get(self.head, "")


def short_name(ref: str) -> str:
    return ref.split("/", 2)[-1]


def refs_still_to_move(repo: RepoChange, *, needs_same_branch: bool) -> RepoChange:
    """The repository's change without the refs that are right already. Raises for a conflict."""
    git = Git(Path(repo.path))
    state = RepoState.read(git)
    moves = [ref for ref in repo.refs if state.refs.get(ref.name, "") != ref.new]
    if state.head != repo.checkout and (needs_same_branch or any(ref.name == repo.checkout for ref in moves)):
        was, now = short_name(repo.checkout), short_name(state.head)
        raise ChangeConflict(f"the work was done on {was}, and {repo.path} is on {now} now")
    if any(ref.name == repo.checkout for ref in moves):
        git_dir = git.path("--git-dir")
        if operation := next((what for name, what in _UNFINISHED.items() if (git_dir / name).exists()), None):
            raise ChangeConflict(f"a {operation} is under way in {repo.path}")
    in_use = git.line("worktree", "list", "--porcelain").split("\n") if moves else []
    for ref in moves:
        if state.refs.get(ref.name, "") != ref.old:
            raise ChangeConflict(f"{short_name(ref.name)} was moved meanwhile")
        if ref.name != repo.checkout and f"branch {ref.name}" in in_use:
            raise ChangeConflict(f"the branch {short_name(ref.name)} is checked out; switch to another one")
    return replace(repo, refs=moves)


@contextmanager
def packed(git: Git, commits: Iterable[str], known: Iterable[str] = ()) -> Iterator[IO[bytes]]:
    """A pack of the objects that lead to the commits, and that only the run's own store has."""
    revisions = [*filter(None, commits), *(f"^{id}" for id in known if id)]
    with tempfile.TemporaryFile() as pack:
        listed = "".join(f"{revision}\n" for revision in revisions).encode()
        git.run("pack-objects", "-q", "--revs", "--local", "--stdout", stdin=listed, stdout=pack)
        pack.seek(0)
        yield pack


def copy_objects(source: Git, repo: RepoChange) -> None:
    """Gives the owner's repository the new commits. No ref points at them yet."""
    with packed(source, (ref.new for ref in repo.refs), [repo.base]) as pack:
        Git(Path(repo.path)).run("unpack-objects", "-q", stdin=pack)


def staged_entries(repo: RepoChange) -> dict[str, str]:
    """The owner's own entries in the index that moving the refs replaces, as `index_entries` has them."""
    git = Git(Path(repo.path))
    if (ends := _checkout_ends(git, repo)) is None:
        return {}
    new, staged = index_entries(git, *ends), _index_against(git, ends[0])
    return {path: os.fsdecode(entry) for path, entry in staged.items() if path in new}


def move_refs(repo: RepoChange, reason: str) -> None:
    """Moves all of them or none, and only from where they were.

    The index gets what the current branch's new commits changed. All else that the owner staged stays.
    """
    git = Git(Path(repo.path))
    _update_refs(git, repo.refs, reason)
    if ends := _checkout_ends(git, repo):
        _update_index(git, index_entries(git, *ends).values())


def move_refs_back(repo: RepoChange, staged: Mapping[str, str]) -> None:
    """For an apply that was not finished. It can be repeated. Whatever has moved on since then stays."""
    git = Git(Path(repo.path))
    state = RepoState.read(git)
    if moved := [reverse(ref) for ref in repo.refs if state.refs.get(ref.name, "") == ref.new]:
        _update_refs(git, moved, "reactor: roll back")
    is_back = any(ref.name == state.head and state.commit in (ref.old, ref.new) for ref in repo.refs)
    if is_back and state.head == repo.checkout and (ends := _checkout_ends(git, repo)):
        old, new = ends
        earlier = index_entries(git, new, old) | {path: os.fsencode(entry) for path, entry in staged.items()}
        updated, others = index_entries(git, old, new), _index_against(git, new)
        _update_index(git, [e for path, e in earlier.items() if path not in others and e != updated[path]])


def reverse(ref: RefChange) -> RefChange:
    return replace(ref, old=ref.new, new=ref.old)


def _id(id: str, ref: RefChange) -> str:
    return id or "0" * len(ref.old or ref.new)


def _update_refs(git: Git, moves: Iterable[RefChange], reason: str) -> None:
    commands = "".join(f"update {ref.name}\0{_id(ref.new, ref)}\0{_id(ref.old, ref)}\0" for ref in moves)
    script = os.fsencode(f"start\0{commands}commit\0")
    git.run("update-ref", "--no-deref", "-m", reason, "-z", "--stdin", stdin=script)


def _checkout_ends(git: Git, repo: RepoChange) -> tuple[str, str] | None:
    """From where and to where the current branch moves. The empty tree stands for no commit."""
    ref = next((ref for ref in repo.refs if ref.name == repo.checkout), None)
    if ref is None:
        return None
    old, new = (id or git.line("hash-object", "-t", "tree", "--stdin") for id in (ref.old, ref.new))
    return old, new


def _update_index(git: Git, entries: Collection[bytes]) -> None:
    if not entries:
        return
    # Git outlives a daemon that is killed, and would take half a line in a pipe for a whole one.
    with tempfile.TemporaryFile() as lines:
        lines.writelines(entries)
        for tries_left in reversed(range(_INDEX_TRIES)):
            lines.flush()
            os.lseek(lines.fileno(), 0, os.SEEK_SET)
            try:
                git.run("update-index", "-z", "--index-info", stdin=lines)
                return
            except GitError as error:
                if not (tries_left and "index.lock': File exists" in str(error)):
                    raise
                time.sleep(0.1)


def index_entries(git: Git, old: str, new: str) -> dict[str, bytes]:
    """For each path that differs, the line of `update-index --index-info` that gives it its new state."""
    return _parse_entries(git.run("diff-tree", "-r", "-z", "--no-renames", old, new))


def _index_against(git: Git, commit: str) -> dict[str, bytes]:
    """The entries of the index that differ from the commit."""
    return _parse_entries(git.run("diff-index", "--cached", "-z", "--no-renames", commit, "--"))


def _parse_entries(output: bytes) -> dict[str, bytes]:
    fields = output.split(b"\0")
    return {
        os.fsdecode(path): b"%s %s\t%s\0" % (facts.split()[1], facts.split()[3], path)
        for facts, path in zip(fields[::2], fields[1::2], strict=False)
    }
