"""Finds the git repository that a folder belongs to, by reading the files that git itself reads."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from executor.workspace.git import Git, GitError


@dataclass(frozen=True, slots=True)
class Repository:
    """The folders of one checkout. All are real paths."""

    top: Path
    git_dir: Path
    common_dir: Path
    """Holds the objects and the refs. For a linked worktree it is another checkout's `.git`."""

    @classmethod
    def at(cls, top: Path) -> "Repository | None":
        """The repository whose top folder this is."""
        git_dir = top / ".git"
        with suppress(OSError):
            if git_dir.is_file():
                git_dir = top / _first_line(git_dir).removeprefix("gitdir: ")
            if (git_dir / "HEAD").is_file():
                pointer = git_dir / "commondir"
                common_dir = git_dir / _first_line(pointer) if pointer.is_file() else git_dir
                return cls(top, git_dir.resolve(), common_dir.resolve())
        return None

    @classmethod
    def of(cls, folder: Path, *, confined: bool) -> "Repository | None":
        """The repository of a workspace. A confined rule gets no history from outside its folder."""
        if found := cls.at(folder):
            inside = found.common_dir.is_relative_to(folder) and found.git_dir.is_relative_to(folder)
            return found if inside or not confined or found.is_linked_worktree else None
        above = None if confined else next(filter(None, map(cls.at, folder.parents)), None)
        # A repository that tracks nothing here, such as one of dotfiles in the home, is not this folder's.
        with suppress(GitError):
            return above if above and Git(folder).run("ls-files", "-z", ".") else None
        return None

    @property
    def is_linked_worktree(self) -> bool:
        with suppress(OSError):
            back = (self.git_dir / _first_line(self.git_dir / "gitdir")).resolve()
            return self.git_dir.parent.parent == self.common_dir and back == self.top / ".git"
        return False

    def borrowed_objects(self) -> list[Path]:
        """The object folders of other repositories that this one reads from."""
        objects = self.common_dir / "objects"
        with suppress(OSError):
            lines = os.fsdecode((objects / "info" / "alternates").read_bytes()).splitlines()
            return [(objects / line).resolve() for line in lines if line and not line.startswith("#")]
        return []

    def scripts(self) -> list[Path]:
        """The files through which git can be made to run a program."""
        paths = [self.common_dir / "config", self.common_dir / "hooks", self.git_dir / "config.worktree"]
        if self.git_dir != self.top / ".git":
            paths += [self.top / ".git", self.git_dir / "commondir"]
        return [path for path in paths if path.exists()]


def _first_line(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).partition("\n")[0].rstrip("\r")
