"""Which folders a private copy has, and where each of their paths is in its slot."""

from collections.abc import Collection
from pathlib import Path

from executor.workspace.change import is_git_path
from executor.workspace.repository import Repository
from executor.workspace.slots import Slot


class CopyLayout:
    """The paths of the copy of `folder` in a slot. Arguments are absolute paths of the original."""

    def __init__(
        self,
        slot: Slot,
        folder: Path,
        *,
        repository: Repository | None,
        skip: Collection[Path],
        mounted: bool,
        git_is_data: bool = False,
    ) -> None:
        self.slot = slot
        self.folder = folder
        self.repository = repository
        self.mounted = mounted
        """Commands see the copy at the original's own path."""
        self.git_is_data = git_is_data
        """Nothing but the sandbox uses the folder, so a `.git` in it is copied like any other file."""
        self.prefix = str(slot.root)
        """It turns a path of the original into that of the copy."""
        self.skip = frozenset(str(path) for path in skip if path.is_relative_to(folder) and path != folder)
        self.roots = [str(folder)]
        """The folder, and those of git that lie outside it."""
        self._git_folders = sorted({repository.common_dir, repository.git_dir}) if repository else []
        for each in self._git_folders:
            if not any(each.is_relative_to(root) for root in self.roots):
                self.roots.append(str(each))

    @property
    def git_pointer(self) -> Path | None:
        """The `.git` file that leads to a git folder elsewhere."""
        repository = self.repository
        return (
            repository.top / ".git" if repository and repository.git_dir != repository.top / ".git" else None
        )

    def copied_paths(self) -> list[Path]:
        """What is mounted over its original."""
        pointer = self.git_pointer
        outside = [pointer] if pointer and not pointer.is_relative_to(self.folder) else []
        return [*map(Path, self.roots), *outside]

    def in_slot(self, path: Path | str) -> Path:
        return Path(self.prefix + str(path))

    def as_seen(self, path: Path | str) -> Path:
        """The path under which a command finds the copy of this one."""
        return Path(path) if self.mounted else self.in_slot(path)

    def relative(self, path: str) -> str:
        return path[len(self.roots[0]) + 1 :]

    def is_git(self, path: str) -> bool:
        if self.git_is_data:
            return False
        in_git_folder = any(f"{path}/".startswith(f"{folder}/") for folder in self._git_folders)
        return in_git_folder or is_git_path(path.removeprefix(self.roots[0]))
