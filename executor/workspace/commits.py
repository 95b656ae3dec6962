"""The commits of a change, once they are out of the sandbox: taken in, described, and completed."""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO

from executor.workspace.change import Change, RefChange, RepoChange, is_git_path
from executor.workspace.files import create, printable
from executor.workspace.git import Git, join_names, split_names
from executor.workspace.mirror import WITHOUT_OWNERS_SETTINGS
from executor.workspace.refs import DETACHED, RepoState, index_entries
from executor.workspace.store import RunChanges

_MAX_LOG_LINES = 50
_SUBMODULE = b"160000"
_REACTOR = {"NAME": "Reactor", "EMAIL": "reactor@localhost"}


def take_pack(git: Git, pack: IO[bytes]) -> None:
    """Checks every object of a pack that came from the sandbox, and stores them."""
    git.run("index-pack", "--strict", "--stdin", stdin=pack)


def describe(git: Git, repo: RepoChange, known: Collection[str], earlier: dict[str, str]) -> None:
    """Fills in what the commits are, that `known` does not lead to. `earlier` has each ref's last place."""
    revisions = _lines([*(ref.new for ref in repo.refs if ref.new), *(f"^{id}" for id in known if id)])
    log = ("log", "--stdin", "--no-show-signature", "--no-ext-diff", "--no-renames")
    if any(ref.new for ref in repo.refs):
        lines = git.run(*log, "--format=%h %s", f"-{_MAX_LOG_LINES}", stdin=revisions)
        repo.log = [printable(line)[:200] for line in os.fsdecode(lines).splitlines()]
        names = split_names(git.run(*log, "--format=", "--name-only", "--cc", "-z", stdin=revisions))
        repo.committed = sorted({name.lstrip("\n") for name in names} - {""})
    repo.rewinds = [ref.name for ref in repo.refs if _loses_commits(git, ref, earlier.get(ref.name, ""))]


def commit_the_rest(run: RunChanges, change: Change, repo: RepoChange, message: str) -> None:
    """Adds a commit to `repo.lands_on`, so that its tip has the very files that were verified."""
    git = run.git(change, repo)
    parent = repo.commit
    if change.mirror and (not parent or git.succeeds("merge-base", "--is-ancestor", parent, repo.base)):
        # Only on top of the cloned commit does a pull request show the change that was verified.
        parent = repo.base
    tree = _verified_tree(git, run, change, repo, parent)
    ref = next((ref for ref in repo.refs if ref.name == repo.lands_on), None)
    if parent and tree == git.line("rev-parse", f"{parent}^{{tree}}"):
        if ref:  # It may point to a commit of files that the agent has changed again since.
            ref.new = parent
        return
    command = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", tree, *(("-p", parent) if parent else ()))
    commit = _with_author(git).line(*command, stdin=message.replace("\0", "").encode(errors="replace"))
    if ref is None:
        repo.refs.append(ref := RefChange(repo.lands_on, repo.commit, "", repo.commit))
    ref.new = commit
    repo.log.insert(0, f"{commit[:7]} {printable(message.splitlines()[0])}")
    changed = git.run("diff-tree", "-r", "--root", "--no-commit-id", "--name-only", "-z", commit)
    repo.committed = sorted({*repo.committed, *split_names(changed)})


def _verified_tree(git: Git, run: RunChanges, change: Change, repo: RepoChange, parent: str) -> str:
    ignored = set(change.ignored)
    files = {
        f"{change.folder}/{file.path}".removeprefix(f"{repo.path}/"): file.after
        for file in change.files
        if change.repo_of(file.path) is repo
        and not (file.is_folder or file.path in ignored or is_git_path(file.path))
    }
    present = {path: state for path, state in files.items() if state and not state.is_folder}
    with tempfile.TemporaryDirectory(dir=run.folder) as name:
        (folder := Path(name, "tree")).mkdir()
        git = Git(folder, {**git.env, **(WITHOUT_OWNERS_SETTINGS if change.mirror else {})}).with_env(
            GIT_DIR=git.path("--git-dir"), GIT_WORK_TREE=folder, GIT_INDEX_FILE=Path(name, "index")
        )
        git.run("-c", "core.sparseCheckout=false", "read-tree", parent or "--empty")
        update = ("update-index", "--no-split-index", "-z")
        if repo.base and parent != repo.base:
            git.run(*update, "--index-info", stdin=_as_in_the_copy(git, change, repo, parent, files.keys()))
        for path, state in present.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            create(folder / path, state, run.blobs)
        if gone := files.keys() - present:
            git.run(*update, "--force-remove", "--stdin", stdin=join_names(gone))
        git.run(*update, "--add", "--replace", "--stdin", stdin=join_names(present))
        return git.line("write-tree")


def _as_in_the_copy(
    git: Git, change: Change, repo: RepoChange, parent: str, changed: Collection[str]
) -> bytes:
    """Index entries for the files that the branch has changed, and that the copy has as the original did.

    A submodule stays as the branch has it. So does a file that the owner has not committed: if the agent has,
    the owner is asked.
    """
    owners = set() if change.mirror else uncommitted_files(repo)
    return b"".join(
        line
        for path, line in index_entries(git, parent, repo.base).items()
        if path not in changed
        and path not in owners
        and line[:6] != _SUBMODULE
        and f"{repo.path}/{path}".startswith(f"{change.folder}/")
        and not Path(repo.path, path, ".git").exists()
    )


def uncommitted_files(repo: RepoChange) -> set[str]:
    """Those of the owner's checkout, without the ones that git ignores."""
    status = Git(Path(repo.path)).run(
        "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules"
    )
    return {line[3:] for line in split_names(status)}


def build_repository(folder: Path, state: RepoState, pack: IO[bytes] | None) -> None:
    """Makes a `.git` in the folder that has an agent's history, and none of its hooks or settings."""
    git = Git(folder)
    git.run("init", "-q", "--template=")
    if pack:
        take_pack(git, pack)
    if state.head != DETACHED:
        git.run("symbolic-ref", "HEAD", state.head)
    updates = _lines(f"update {name} {id}" for name, id in state.refs.items())
    git.run("-c", "core.logAllRefUpdates=false", "update-ref", "--no-deref", "--stdin", stdin=updates)
    git.run("read-tree", state.commit or "--empty")


def _loses_commits(git: Git, ref: RefChange, was: str) -> bool:
    if not was or not ref.new or ref.name.startswith("refs/tags/"):
        return bool(was)
    return not git.succeeds("merge-base", "--is-ancestor", was, ref.new)


def _with_author(git: Git) -> Git:
    """The owner's name where git knows it, and otherwise Reactor's."""
    if git.succeeds("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"):
        return git
    roles = ("AUTHOR", "COMMITTER")
    return git.with_env(**{f"GIT_{role}_{key}": value for role in roles for key, value in _REACTOR.items()})


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))
