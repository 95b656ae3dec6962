"""The commits of a change, once they are out of the sandbox: taken in, described, and completed."""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO

from executor.workspace.change import Change, RefChange, RepoChange, is_git_path
from executor.workspace.files import create, printable
from executor.workspace.git import Git, join_names, split_names
from executor.workspace.refs import DETACHED, RepoState, index_entries
from executor.workspace.store import RunChanges

_MAX_LOG_LINES = 50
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
    git, ignored = run.git(change, repo), set(change.ignored)
    inside = f"{change.folder}/"
    files = {
        (inside + file.path).removeprefix(f"{repo.path}/"): file.after
        for file in change.files
        if change.repo_of(file.path) is repo
        and not (file.is_folder or file.path in ignored or is_git_path(file.path))
    }
    with tempfile.TemporaryDirectory(dir=run.folder) as name:
        (tree_folder := Path(name, "tree")).mkdir()
        variables = {"GIT_DIR": git.path("--git-dir"), "GIT_WORK_TREE": tree_folder}
        git = Git(tree_folder, git.env).with_env(GIT_INDEX_FILE=Path(name, "index"), **variables)
        git.run("-c", "core.sparseCheckout=false", "read-tree", repo.commit or "--empty")
        if change.mirror and repo.commit:
            # What the agent committed and then took back out of its files was never verified.
            entries = index_entries(git, repo.commit, repo.base)
            stray = (line for path, line in entries.items() if path not in files and line[:6] != b"160000")
            git.run("update-index", "-z", "--index-info", stdin=b"".join(stray))
        present = {path: state for path, state in files.items() if state and not state.is_folder}
        for path, state in present.items():
            (tree_folder / path).parent.mkdir(parents=True, exist_ok=True)
            create(tree_folder / path, state, run.blobs)
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_names(files.keys() - present))
        git.run(
            "update-index",
            "--no-split-index",
            "--add",
            "--replace",
            "-z",
            "--stdin",
            stdin=join_names(present),
        )
        tree = git.line("write-tree")
        if repo.commit and tree == git.line("rev-parse", f"{repo.commit}^{{tree}}"):
            return
        parent = ("-p", repo.commit) if repo.commit else ()
        commit = _with_author(git).line("commit-tree", tree, *parent, stdin=message.encode(errors="replace"))
        changed = index_entries(git, repo.commit, commit) if repo.commit else present
    ref = next((ref for ref in repo.refs if ref.name == repo.lands_on), None)
    if ref is None:
        repo.refs.append(ref := RefChange(repo.lands_on, repo.commit, "", repo.commit))
    ref.new = commit
    repo.log.insert(0, f"{commit[:7]} {message.splitlines()[0]}")
    repo.committed = sorted({*repo.committed, *changed})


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
