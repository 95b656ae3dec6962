"""Changes the files of a folder, all or none of them.

New contents are first written to a hidden folder inside the workspace. Then only renames are left, which
need no free space. What they replace moves into that folder, so every rename can be taken back.
"""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from executor.workspace.files import (
    CACHE_FOLDERS,
    Blobs,
    FileChange,
    FileState,
    create,
    depth_of,
    name_some,
    open_parent,
    parents_of,
    remove_tree,
    state_at,
    sync_to_disk,
)
from reactor_core.errors import Repairable

_NEW_FOLDER = FileState(stat.S_IFDIR | 0o755)


class ChangeConflict(Repairable):
    """Something that a change touches was also changed outside the run."""

    @classmethod
    def of_files(cls, paths: Sequence[str]) -> "ChangeConflict":
        return cls(f"{name_some(paths)} {'was' if len(paths) == 1 else 'were'} changed meanwhile")


def still_to_do(root: Path, files: Iterable[FileChange]) -> list[FileChange]:
    """The files that are not yet as they should be. Raises if one is neither as before nor as after."""
    needed, conflicts = [], []
    for file in files:
        current = state_at(root, file.path)
        is_folder = current is not None and current.is_folder
        if current == file.after or (is_folder and file.before is None and file.is_folder):
            continue
        if current == file.before or (is_folder and file.before is not None and file.before.is_folder):
            needed.append(FileChange(file.path, current, file.after))
        else:
            conflicts.append(file.path)
    planned = {file.path: file.after for file in needed}
    for parent in {file.path.rpartition("/")[0] for file in needed if file.after} - {""}:
        state = planned[parent] if parent in planned else state_at(root, parent)
        if state is None or not state.is_folder:
            conflicts.append(parent)
    if conflicts:
        raise ChangeConflict.of_files(conflicts)
    return needed


def overwriting(root: Path, files: Iterable[FileChange], blobs: Blobs | None = None) -> list[FileChange]:
    """The steps that give each path its `after`, whatever is there now. `blobs` keeps what they replace."""
    wanted = {file.path: file.after for file in files}
    for path, after in list(wanted.items()):
        for parent in parents_of(path) if after else ():
            if parent not in wanted and not ((state := state_at(root, parent)) and state.is_folder):
                wanted[parent] = _NEW_FOLDER
        if after and not after.is_folder and (state := state_at(root, path)) and state.is_folder:
            inside = (
                Path(top, name) for top, *names in os.walk(root / path) for part in names for name in part
            )
            wanted.update({str(each.relative_to(root)): None for each in inside})
    steps = (FileChange(path, state_at(root, path, blobs), after) for path, after in wanted.items())
    return [step for step in steps if step.before != step.after]


class FileSwap:
    """One set of renames in `root`. The same arguments find it again after a crash."""

    def __init__(self, root: Path, files: Iterable[FileChange], name: str) -> None:
        self._root = root
        self._files = list(enumerate(sorted(files, key=lambda file: (depth_of(file.path), file.path))))
        self.staging = root / name

    def stage(self, blobs: Blobs, *, for_owner: bool) -> None:
        """Writes the new contents. Nothing that the owner sees is changed yet."""
        self.staging.mkdir(mode=0o700)
        (self.staging / ".gitignore").write_text("*\n")
        staged = []
        for index, file in self._files:
            if file.after and not _only_mode(file):
                create(new := self._new(index), file.after, blobs)
                staged.append(new)
                if for_owner:
                    self._inherit(new, file)
        if for_owner:
            sync_to_disk(staged)
        (self.staging / "ready").touch()
        if for_owner:
            sync_to_disk([self.staging, self._root])

    def swap(self) -> None:
        for index, file in reversed(self._files):
            if file.before and not _only_mode(file):
                self._move_out(index, file, file.before)
        for index, file in self._files:
            if file.after and not _only_mode(file):
                with open_parent(self._root, file.path) as (parent, name):
                    if _exists(parent, name):
                        raise ChangeConflict.of_files([file.path])
                    os.rename(self._new(index), name, dst_dir_fd=parent)
        for _, file in reversed(self._files):
            if file.after and file.after.is_folder:
                self._set_mode(file.path, file.after)

    def sync(self) -> None:
        sync_to_disk({(self._root / file.path).parent for _, file in self._files})

    def roll_back(self) -> None:
        """Takes back the renames that were made. A file that someone has edited since stays."""
        if not (self.staging / "ready").exists():
            return
        for index, file in reversed(self._files):
            current = state_at(self._root, file.path)
            if current is None or file.after is None or os.path.lexists(self._new(index)):
                continue
            if _only_mode(file):
                self._set_mode(file.path, file.before or current)
                continue
            with open_parent(self._root, file.path) as (parent, name):
                if (
                    _is_empty(parent, name)
                    if current.is_folder and file.after.is_folder
                    else current == file.after
                ):
                    os.rename(name, self._new(index), src_dir_fd=parent)
        for index, file in self._files:
            if os.path.lexists(self._old(index)):
                with (
                    suppress(FileNotFoundError, NotADirectoryError),
                    open_parent(self._root, file.path) as place,
                ):
                    if not _exists(*place):
                        os.rename(self._old(index), place[1], dst_dir_fd=place[0])

    def clean_up(self) -> None:
        with suppress(FileNotFoundError):
            (self.staging / "ready").unlink()
        remove_tree(self.staging)

    def _move_out(self, index: int, file: FileChange, before: FileState) -> None:
        with open_parent(self._root, file.path) as (parent, name):
            if before.is_folder and not _is_empty(parent, name):
                if file.after:
                    raise ChangeConflict.of_files([file.path])
                return  # It holds files that the change knows nothing of.
            os.rename(name, self._old(index), src_dir_fd=parent)
        status = self._old(index).lstat()
        # The owner may have saved the file since it was compared.
        if not before.is_folder and (status.st_size, status.st_mtime_ns) != (before.size, before.mtime_ns):
            raise ChangeConflict.of_files([file.path])

    def _inherit(self, new: Path, file: FileChange) -> None:
        """A moved or restored file keeps its time, and each file belongs to the user whose folder it is."""
        if file.before is None and file.after and file.after.mtime_ns:
            os.utime(new, ns=(file.after.mtime_ns, file.after.mtime_ns), follow_symlinks=False)
        with suppress(OSError):
            owner = (self._root / file.path if file.before else self._root).lstat()
            os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def _set_mode(self, path: str, state: FileState) -> None:
        with open_parent(self._root, f"{path}/.") as (folder, _):
            os.fchmod(folder, os.fstat(folder).st_mode & 0o7000 | state.mode & 0o777)

    def _new(self, index: int) -> Path:
        return self.staging / f"new-{index}"

    def _old(self, index: int) -> Path:
        return self.staging / f"old-{index}"


def _only_mode(file: FileChange) -> bool:
    return file.before is not None and file.after is not None and file.is_folder


def _exists(parent: int, name: str) -> bool:
    with suppress(FileNotFoundError):
        return bool(os.lstat(name, dir_fd=parent))
    return False


def _is_empty(parent: int, name: str) -> bool:
    """Whether the folder holds nothing but caches."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        return CACHE_FOLDERS.issuperset(os.listdir(folder))  # noqa: PTH208
    finally:
        os.close(folder)
