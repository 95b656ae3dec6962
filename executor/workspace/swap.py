"""Changes the files of a folder, all or none of them.

New contents are first written to a hidden folder inside the workspace. Then only renames are left, which
need no free space. What they replace moves into that folder, so every rename can be taken back.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from unicodedata import normalize

from executor.workspace.files import (
    CACHE_FOLDERS,
    UNKNOWN,
    UNREADABLE,
    Blobs,
    FileChange,
    FileState,
    create,
    depth_of,
    name_some,
    open_parent,
    parents_of,
    printable,
    remove_tree,
    state_at,
    sync_to_disk,
)
from executor.workspace.writers import find_writer
from reactor_core.errors import Repairable

_NEW_FOLDER = FileState(stat.S_IFDIR | 0o755)


class ChangeConflict(Repairable):
    """Something that a change touches was also changed outside the run."""

    @classmethod
    def of_files(cls, paths: Sequence[str]) -> "ChangeConflict":
        return cls(f"{name_some(paths)} {'was' if len(paths) == 1 else 'were'} changed meanwhile")


def still_to_do(root: Path, files: Iterable[FileChange]) -> list[FileChange]:
    """The files that are not yet as they should be.

    Raises if one is neither as before nor as after, or if a program has it open for writing.
    """
    needed, conflicts, files = [], set(), list(files)
    spellings = Counter(_folded(file.path) for file in files)
    for file in files:
        current = state_at(root, file.path)
        if current and spellings[_folded(file.path)] > 1 and not _is_spelled_so(root, file.path):
            current = None  # This file system ignores case, and has found the other one of the two.
        is_folder = current is not None and current.is_folder
        if _matches(current, file.after) or (is_folder and file.before is None and file.is_folder):
            continue
        removes_folder = is_folder and file.before and file.before.is_folder and not _only_mode(file)
        if removes_folder or _matches(current, file.before):
            needed.append(FileChange(file.path, current, file.after))
        else:
            conflicts.add(file.path)
    planned = {file.path: file.after for file in files}
    must_exist = {file.path.rpartition("/")[0] for file in needed if file.after}
    for parent in {parent for file in files for parent in parents_of(file.path)}:
        state = planned[parent] if parent in planned else state_at(root, parent)
        # Behind a folder that has become a symlink, a file only seems to be deleted already.
        if not (state and state.is_folder) and (parent in must_exist or (state and parent not in planned)):
            conflicts.add(parent)
    if conflicts:
        raise ChangeConflict.of_files(sorted(conflicts))
    _require_no_writer(root, needed)
    return needed


def with_read_only_parents(root: Path, files: Sequence[FileChange]) -> list[FileChange]:
    """Adds a step for each read-only folder that a file lies in. It is writable while the files move."""
    parents = {file.path.rpartition("/")[0] for file in files} - {"", *(file.path for file in files)}
    states = ((parent, state_at(root, parent)) for parent in parents)
    return [*files, *(FileChange(path, now, now) for path, now in states if now and now.is_read_only_folder)]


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
        self._make_folders_writable()
        for index, file in reversed(self._files):
            if file.before and not _only_mode(file):
                self._move_out(index, file, file.before)
        for index, file in self._files:
            if file.after and not _only_mode(file):
                self._move_in(index, file, file.after)
        for _, file in reversed(self._files):
            if file.after and file.after.is_folder:
                self._set_mode(file.path, file.after.mode)
            elif file.before and file.before.is_read_only_folder:  # It stays if it holds other files.
                self._set_mode(file.path, file.before.mode)

    def sync(self) -> None:
        sync_to_disk({(self._root / file.path).parent for _, file in self._files})

    def roll_back(self, spare_folder: Path) -> list[str]:
        """Takes back the renames that were made. A file that someone has written since stays.

        What was at its path before goes into `spare_folder`. Returns those paths.
        """
        if not (self.staging / "ready").exists():
            return []
        self._make_folders_writable()
        for index, file in reversed(self._files):
            if file.after and not _only_mode(file) and self._has_moved_in(index):
                self._take_back(index, file.path, file.after)
        displaced = []
        for index, file in self._files:
            if os.path.lexists(self._old(index)) and not self._put_back(index, file):
                if file.before and file.before.is_folder:
                    continue
                (spare_folder / file.path).parent.mkdir(parents=True, exist_ok=True)
                self._old(index).rename(spare_folder / file.path)
                displaced.append(file.path)
        for _, file in reversed(self._files):
            if file.before and file.before.is_folder:
                self._set_mode(file.path, file.before.mode)
        self.sync()
        return displaced

    def clean_up(self) -> None:
        with suppress(FileNotFoundError):
            (self.staging / "ready").unlink()
        remove_tree(self.staging)

    @contextmanager
    def _place_of(self, file: FileChange) -> Iterator[tuple[int, str]]:
        try:
            with open_parent(self._root, file.path) as place:
                yield place
        except (FileNotFoundError, NotADirectoryError):
            raise ChangeConflict.of_files([file.path]) from None

    def _move_in(self, index: int, file: FileChange, after: FileState) -> None:
        new = self._new(index)
        with self._place_of(file) as (parent, name):
            # Unlike a rename, a link never replaces a file that has just been saved there.
            if stat.S_ISREG(after.mode) and _try_link(new, parent, name):
                new.unlink()
            elif _exists(parent, name):
                raise ChangeConflict.of_files([file.path])
            else:
                os.rename(new, name, dst_dir_fd=parent)

    def _has_moved_in(self, index: int) -> bool:
        """Also finishes a move that was stopped between its two steps."""
        with suppress(FileNotFoundError):
            status = self._new(index).lstat()
            if not stat.S_ISREG(status.st_mode) or status.st_nlink == 1:
                return False
            self._new(index).unlink()
        return True

    def _take_back(self, index: int, path: str, after: FileState) -> None:
        if current := state_at(self._root, path):
            with open_parent(self._root, path) as (parent, name):
                both_folders = current.is_folder and after.is_folder
                if _is_empty(parent, name) if both_folders else _matches(current, after):
                    os.rename(name, self._new(index), src_dir_fd=parent)

    def _put_back(self, index: int, file: FileChange) -> bool:
        with suppress(ChangeConflict), self._place_of(file) as (parent, name):
            if not _exists(parent, name):
                os.rename(self._old(index), name, dst_dir_fd=parent)
                return True
        return False

    def _move_out(self, index: int, file: FileChange, before: FileState) -> None:
        with self._place_of(file) as (parent, name):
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
        # The time of a file that cannot be read is all that tells later whether it was edited.
        if file.after and file.after.mtime_ns and not (file.before and file.after.mode & stat.S_IRUSR):
            os.utime(new, ns=(file.after.mtime_ns, file.after.mtime_ns), follow_symlinks=False)
        with suppress(OSError):
            owner = (self._root / file.path if file.before else self._root).lstat()
            os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def _make_folders_writable(self) -> None:
        for _, file in self._files:
            for state in (file.before, file.after):
                if state and state.is_read_only_folder:
                    self._set_mode(file.path, state.mode | stat.S_IRWXU)

    def _set_mode(self, path: str, mode: int) -> None:
        """Does nothing unless a folder is at the path."""
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            open_parent(self._root, f"{path}/.") as (folder, _),
        ):
            if (current := os.fstat(folder).st_mode) & 0o777 != mode & 0o777:
                os.fchmod(folder, current & 0o7000 | mode & 0o777)

    def _new(self, index: int) -> Path:
        return self.staging / f"new-{index}"

    def _old(self, index: int) -> Path:
        return self.staging / f"old-{index}"


def _require_no_writer(root: Path, files: Iterable[FileChange]) -> None:
    """What a program writes to a file that was removed or replaced is lost, and it gets no error."""
    leaving = [file.path for file in files if file.before and stat.S_ISREG(file.before.mode)]
    if writer := find_writer(root, leaving):
        raise ChangeConflict(
            printable(f"{writer.program} (pid {writer.pid}) has {writer.path} open and may still write to it")
        )


def _matches(current: FileState | None, expected: FileState | None) -> bool:
    if current and expected and current.digest == UNREADABLE:
        facts = [(state.mode, state.size, state.mtime_ns) for state in (current, expected)]
        return facts[0] == facts[1] and expected.digest != UNKNOWN
    return current == expected


def _folded(path: str) -> str:
    return normalize("NFD", path).casefold()


def _is_spelled_so(root: Path, path: str) -> bool:
    for each in (path, *parents_of(path)):
        with open_parent(root, each) as (parent, name):
            if name not in os.listdir(parent):  # noqa: PTH208
                return False
    return True


def _only_mode(file: FileChange) -> bool:
    return file.before is not None and file.after is not None and file.is_folder


def _try_link(file: Path, parent: int, name: str) -> bool:
    """False if the name is taken, or the file system has no hard links."""
    with suppress(OSError):
        os.link(file, name, dst_dir_fd=parent)
        return True
    return False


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
