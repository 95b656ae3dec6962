"""A change: what a step did to the files and the git refs of a workspace. Its fields are stored."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from executor.workspace.files import FileChange, FileState

WORK = "work"
"""The `step` of the agent's own change. A follow-up's change has that action's position."""


class ChangeState(StrEnum):
    """What has become of a change."""

    KEPT = "kept"
    APPLIED = "applied"
    PUBLISHED = "published"
    UNDONE = "undone"


@dataclass(slots=True)
class RefChange:
    """A branch, a tag or a detached `HEAD` that has moved. An empty id means that it does not exist."""

    name: str
    old: str
    new: str
    in_copy: str
    """Where it is in the copy. `new` is one commit further if Reactor committed what the agent left."""


@dataclass(slots=True)
class RepoChange:
    """What happened to one git repository of the workspace."""

    path: str
    """Its top folder, as an absolute path."""
    checkout: str
    """The branch that the owner had checked out, as a full ref name, or `HEAD` if none."""
    base: str
    """The commit that the owner had checked out."""
    head: str
    """The branch that the copy has checked out, or `HEAD`."""
    commit: str
    leaves_checkout: bool = False
    """The work is on another branch, so its files are not written to the owner's checkout."""
    lands_on: str = ""
    """The ref that gets a commit of whatever the agent left uncommitted there."""
    refs: list[RefChange] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    """The new commits, one line each."""
    committed: list[str] = field(default_factory=list)
    """The paths that the new commits change, relative to `path`."""
    rewinds: list[str] = field(default_factory=list)
    """The refs that lose commits."""
    unchecked: list[str] = field(default_factory=list)
    """The branches whose new commits have other files than the copy, where the checks run."""


@dataclass(slots=True)
class FileSummary:
    """One file of a change as people see it. The counts are None for a binary or very large file."""

    path: str
    status: str
    """`added`, `changed`, `deleted` or `renamed`."""
    added: int | None = None
    removed: int | None = None
    old_path: str | None = None
    protected: bool = False

    def as_json(self) -> dict[str, Any]:
        """`asdict` would stall the daemon for a change of many files."""
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(slots=True, kw_only=True, eq=False)
class Change:
    """What one step of a run did in its copy, and what has become of it."""

    step: str
    round: int
    """It goes up each time that the work is done again after a failed check."""
    folder: str
    """The workspace, as an absolute path. For a `repo` it is Reactor's own checkout."""
    files: list[FileChange] = field(default_factory=list)
    repos: list[RepoChange] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)
    """Files that were touched or committed, and have the content and the mode that they had."""
    times: dict[str, int] = field(default_factory=dict)
    """For those of them that have a new time: that time, in nanoseconds."""
    protected: list[str] = field(default_factory=list)
    actions_began: float | None = None
    """When the actions before a `prompt` began. A new file from then on is theirs, and not the owner's."""
    ignored: list[str] = field(default_factory=list)
    """New files that git ignores, where the work arrives as commits. They do not arrive."""
    mirror: str = ""
    """For a `repo`: the folder of its mirror."""
    origin: str = ""
    """A sentence that names the rule and the run."""
    unread_git: str = ""
    """Why git could not read a repository of the workspace."""
    private: bool = False
    """The workspace is the rule's private folder."""

    by_agent: bool = False

    state: ChangeState = ChangeState.KEPT
    verified: bool = False
    approved: bool = False
    due: bool = False
    """For a follow-up's change: it is to be applied before the run goes on."""
    sealed: bool = False
    """Whatever was left uncommitted on a branch has been committed."""
    undoable: bool = True
    owners_files: list[str] = field(default_factory=list)
    """Its files that held uncommitted work of the owner's."""
    already_there: list[str] = field(default_factory=list)
    """Its files that someone else had made the same. An undo leaves them."""
    summary: list[FileSummary] = field(default_factory=list)
    answer: str = ""
    """What the agent said, for a commit message and a pull request."""
    checks: list[str] = field(default_factory=list)
    branch: str = ""
    pull_request: str = ""
    earlier_branch: str = ""
    """For a reply: where the earlier run has published, and so where this change goes."""
    earlier_pull_request: str = ""

    @property
    def is_empty(self) -> bool:
        on_branches = (repo.refs or (repo.lands_on and repo.commit != repo.base) for repo in self.repos)
        return not (self.files or any(on_branches))

    @property
    def has_arrived(self) -> bool:
        return self.state in (ChangeState.APPLIED, ChangeState.PUBLISHED)

    @property
    def fixed_branch(self) -> str:
        """The branch that it goes to, whatever `publish.branch` gives now."""
        return self.branch or self.earlier_branch

    @property
    def new_branch(self) -> str:
        """The branch that the work has arrived on, if that is not the one that is checked out."""
        refs = (repo.lands_on for repo in self.repos if self.has_arrived and not self.mirror and repo.refs)
        return next((ref.removeprefix("refs/heads/") for ref in refs if ref), "")

    def mark_protected(self) -> None:
        protected = set(self.protected)
        for file in self.summary:
            file.protected = file.path in protected or file.old_path in protected

    def repo_of(self, path: str) -> RepoChange | None:
        """The nearest repository above a file."""
        whole = f"{self.folder}/{path}"
        above = (repo for repo in self.repos if whole.startswith(f"{repo.path}/"))
        return max(above, key=lambda repo: len(repo.path), default=None)

    def files_for_checkout(self) -> list[FileChange]:
        """The files that an apply writes. The others arrive on a branch."""
        if not any(repo.leaves_checkout for repo in self.repos):
            return self.files
        return [
            file for file in self.files if not ((repo := self.repo_of(file.path)) and repo.leaves_checkout)
        ]

    def moved_files(self) -> list[FileChange]:
        """The files that it removes, and whose content it may have put elsewhere.

        For the agent's change, a written file must have the very same content. A follow-up is one command,
        so all that it writes may be made from what it removes, as with `gzip`.
        """
        written = {file.after.digest for file in self.files if file.after and not file.after.is_folder}
        return [
            file
            for file in self.files
            if file.before
            and not (file.after or file.is_folder)
            and (file.before.size and file.before.digest in written if self.step == WORK else written)
        ]

    def written_paths(self) -> list[str]:
        """The paths that have a new content or time. A new mode or a commit alone is no write."""

        def version(state: FileState | None) -> tuple[str, int] | None:
            return (state.digest, state.mtime_ns) if state else None

        return [
            *(file.path for file in self.files if version(file.before) != version(file.after)),
            *self.times,
        ]

    def shown_files(self) -> list[FileChange]:
        """The files of its diff."""
        ignored = set(self.ignored)
        return [f for f in self.files if not (f.is_folder or f.path in ignored or is_git_path(f.path))]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Change":
        """By hand, since pydantic refuses file names that are not UTF-8."""
        parts: dict[str, Any] = {
            "state": ChangeState(data["state"]),
            "files": files_from_json(data["files"]),
            "repos": repos_from_json(data["repos"]),
            "summary": [FileSummary(**file) for file in data["summary"]],
        }
        return cls(**data | parts)


def files_from_json(files: list[dict[str, Any]]) -> list[FileChange]:
    return [
        FileChange(file["path"], *(file[side] and FileState(**file[side]) for side in ("before", "after")))
        for file in files
    ]


def repos_from_json(repos: list[dict[str, Any]]) -> list[RepoChange]:
    return [replace(RepoChange(**repo), refs=[RefChange(**ref) for ref in repo["refs"]]) for repo in repos]


def is_git_path(path: str) -> bool:
    """Whether the path is a `.git`, or inside one. Some file systems take any case of the name."""
    return "/.git/" in f"/{path.lower()}/"
