"""Makes git work in a private copy, and reads where the refs of the original stand."""

import os
import re
from pathlib import Path

from executor.workspace.copy_layout import CopyLayout
from executor.workspace.files import write_atomically
from executor.workspace.git import Git, GitError, join_names, split_names
from executor.workspace.listing import Listing
from executor.workspace.refs import RepoState
from executor.workspace.repository import Repository

# Copied files have other inodes. Without this, git would read each of them again to see that it is the same.
_SETTINGS = (
    "\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n"
    "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
)
_SPARSE_SETTINGS = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n"


def read_repos(copy: CopyLayout, source: Listing) -> dict[str, RepoState | str]:
    """By top folder: the refs of each repository of the original, or why git cannot read them."""
    repos: dict[str, RepoState | str] = {}
    nested = (Repository.at(Path(top)) for top in source.folders_with(".git") if not copy.is_git(top))
    seen = set()
    for each in () if copy.git_is_data else filter(None, [copy.repository, *nested]):
        # A second worktree of one repository has the same refs.
        if each.common_dir not in seen and any(each.common_dir.is_relative_to(r) for r in copy.roots):
            seen.add(each.common_dir)
            try:
                repos[str(each.top)] = RepoState.read(Git(each.top))
            except GitError as error:
                repos[str(each.top)] = str(error)
    return repos


def adapted_git_files(copy: CopyLayout) -> list[Path]:
    """The files that `adapt_git` changes. They must be copied again before it does."""
    if (repository := copy.repository) is None:
        return []
    git_dir = repository.git_dir
    sparse = [git_dir / "index", git_dir / "info", git_dir / "info/sparse-checkout"]
    pointer = [copy.folder / ".git"] if copy.git_pointer == copy.folder / ".git" else []
    return [repository.common_dir / "config", *pointer, *(sparse * (repository.top != copy.folder))]


def adapt_git(copy: CopyLayout) -> None:
    if (repository := copy.repository) is None:
        return
    settings = _SETTINGS
    if pointer := copy.git_pointer:
        copy.in_slot(pointer).unlink(missing_ok=True)
        copy.in_slot(pointer).write_bytes(b"gitdir: %s\n" % bytes(copy.as_seen(repository.git_dir)))
    if repository.top != copy.folder:
        _make_sparse(copy, repository)
        settings += _SPARSE_SETTINGS
    with open(copy.in_slot(repository.common_dir / "config"), "a", opener=_open_no_link) as file:
        file.write(settings)


def _make_sparse(copy: CopyLayout, repository: Repository) -> None:
    """Only a subfolder is copied. Git must not take the rest of the repository for deleted."""
    inside = os.fsdecode(copy.folder.relative_to(repository.top))
    git_dir = copy.in_slot(repository.git_dir)
    (git_dir / "info").mkdir(exist_ok=True)
    pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", inside)
    write_atomically(git_dir / "info/sparse-checkout", os.fsencode(f"/{pattern}/\n"), durable=False)
    git = Git(repository.top).with_env(GIT_INDEX_FILE=git_dir / "index")
    outside = (path for path in split_names(git.run("ls-files", "-z")) if not path.startswith(f"{inside}/"))
    git.run("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin", stdin=join_names(outside))


def _open_no_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o644)
