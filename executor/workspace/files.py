"""Reads and writes single files of a workspace without following a symlink, and stores their contents."""

import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from executor.workspace.listing import time_to_settle

UNKNOWN = "unknown"
"""The digest of an original that was changed outside before Reactor could keep it."""
UNREADABLE = "unreadable"
"""The digest of a file that the daemon's user may not read."""
CACHE_FOLDERS = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
"""Tools write these whenever they run. They are never part of a change."""
MAX_TEXT_SIZE = 1024 * 1024
"""A larger file is not compared line by line."""

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_MAX_SINGLE_SYNCS = 100
_SYNCS_AT_ONCE = 16
_BLOCK_SIZE = 64 * 1024


@dataclass(frozen=True, slots=True)
class FileState:
    """What is at a path: a file, a symlink or a folder."""

    mode: int
    """The type and the permissions, as in `stat`."""
    digest: str = ""
    """Names its content in the `Blobs`. A symlink's content is its target."""
    size: int = field(default=0, compare=False)
    mtime_ns: int = field(default=0, compare=False)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_read_only_folder(self) -> bool:
        return self.is_folder and not self.mode & stat.S_IWUSR

    @property
    def is_special(self) -> bool:
        """A socket, a pipe or a device, which cannot be copied."""
        return not (self.is_folder or self.is_link or stat.S_ISREG(self.mode))


@dataclass(frozen=True, slots=True)
class FileChange:
    """One path of a change, relative to the workspace. None means that nothing is there."""

    path: str
    before: FileState | None
    after: FileState | None

    def reversed(self) -> "FileChange":
        return FileChange(self.path, self.after, self.before)

    @property
    def is_folder(self) -> bool:
        return all(state is None or state.is_folder for state in (self.before, self.after))


class Blobs:
    """The contents of a run's changed files, before and after, each under its digest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unsynced: list[Path] = []
        self._added: set[str] = set()
        self._digests: dict[tuple[int, int, int], str] = {}
        """Of the files that were added, by device, inode and time of the last change."""

    def path(self, digest: str) -> Path:
        return self.folder / digest

    def read(self, state: FileState) -> bytes:
        return self.path(state.digest).read_bytes()

    def text(self, state: FileState | None) -> bytes | None:
        """The content of a file that is small enough to compare. Nothing has an empty one."""
        if state is None or state.is_folder:
            return b""
        return None if state.digest == UNKNOWN or state.size > MAX_TEXT_SIZE else self.read(state)

    def add_bytes(self, data: bytes) -> str:
        return self.add(BytesIO(data))

    def add(self, reader: IO[bytes]) -> str:
        """Stores the content of an open file, which it closes. Returns the digest."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft, digest = self.folder / f".{token_hex(8)}", hashlib.sha256()
        try:
            with reader, draft.open("xb") as writer:
                while block := reader.read(_BLOCK_SIZE):
                    digest.update(block)
                    writer.write(block)
            if (name := digest.hexdigest()) not in self._added:
                self._unsynced.append(draft.replace(self.path(name)))
                self._added.add(name)
        finally:
            draft.unlink(missing_ok=True)
        return name

    def add_file(self, parent: int, name: str, status: os.stat_result) -> str:
        """As `add`. A file that has not changed since it was added is not read again."""
        version = (status.st_dev, status.st_ino, status.st_ctime_ns)
        if (digest := self._digests.get(version)) is None:
            is_settled = not time_to_settle(status.st_ctime_ns)
            digest = self.add(os.fdopen(os.open(name, _OPEN_FILE, dir_fd=parent), "rb"))
            if is_settled:
                self._digests[version] = digest
        return digest

    def sync(self) -> None:
        if self._unsynced:
            sync_to_disk([*self._unsynced, self.folder])
            self._unsynced.clear()


@contextmanager
def open_parent(root: Path, path: str) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, and the last name. A symlink on the way is `NotADirectoryError`."""
    *folders, name = path.split("/")
    descriptor = os.open(root, _OPEN_FOLDER)
    try:
        for folder in folders:
            try:
                inner = os.open(folder, _OPEN_FOLDER, dir_fd=descriptor)
            except OSError as error:
                if error.errno == errno.ELOOP:
                    raise NotADirectoryError(errno.ENOTDIR, "a symlink is in the way", path) from None
                raise
            os.close(descriptor)
            descriptor = inner
        yield descriptor, name
    finally:
        os.close(descriptor)


def state_at(root: Path, path: str, blobs: Blobs | None = None) -> FileState | None:
    """What is at the path now. With `blobs`, its content is stored too."""
    with suppress(FileNotFoundError, NotADirectoryError), open_parent(root, path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        digest = ""
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(os.fsencode(name), dir_fd=parent)
            digest = blobs.add_bytes(target) if blobs else hashlib.sha256(target).hexdigest()
        elif stat.S_ISREG(status.st_mode) and blobs:
            digest = blobs.add_file(parent, name, status)
        elif stat.S_ISREG(status.st_mode):
            digest = _digest_of(parent, name)
        return FileState(plain_mode(status.st_mode), digest, status.st_size, status.st_mtime_ns)
    return None


def _digest_of(parent: int, name: str) -> str:
    digest = hashlib.sha256()
    try:
        with os.fdopen(os.open(name, _OPEN_FILE, dir_fd=parent), "rb", buffering=0) as file:
            while block := file.read(_BLOCK_SIZE):
                digest.update(block)
    except PermissionError:
        return UNREADABLE
    return digest.hexdigest()


def plain_mode(mode: int) -> int:
    """The type and the nine permission bits. An agent's file never arrives with set-user-id."""
    return stat.S_IFLNK | 0o777 if stat.S_ISLNK(mode) else stat.S_IFMT(mode) | mode & 0o777


def create(path: Path, state: FileState, blobs: Blobs) -> None:
    """Makes a file, a symlink or an empty folder where nothing is. A folder gets its mode later."""
    if state.is_folder:
        path.mkdir()
    elif state.is_link:
        path.symlink_to(os.fsdecode(blobs.read(state)))
    else:
        shutil.copyfile(blobs.path(state.digest), path)
        path.chmod(stat.S_IMODE(state.mode))


def as_json(record: object) -> bytes:
    """For dataclasses with slots. `asdict` takes many times as long for a change of many files."""

    def fields_of(value: Any) -> dict[str, object]:
        return {name: getattr(value, name) for name in value.__slots__}

    return json.dumps(record, default=fields_of).encode()


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(data)
        if durable:
            sync_to_disk([draft])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        sync_to_disk([path.parent])


def sync_to_disk(paths: Collection[Path]) -> None:
    """Makes files and folders survive a power cut. For many, one call for the whole system is quicker."""
    if len(paths) > _MAX_SINGLE_SYNCS:
        os.sync()
    elif len(paths) > 1:  # A file system writes the syncs that come together in one go.
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
            list(pool.map(_sync, paths))
    else:
        for path in paths:
            _sync(path)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, _OPEN_FILE)
    except OSError:  # A symlink or an unreadable file is synced with its folder.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def remove_tree(path: Path) -> None:
    """Removes whatever is there, also if an agent has made it read-only or very deep."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
        subprocess.run(["rm", "-rf", path], capture_output=True)


def try_lock(folder: Path, *, wait: bool = False) -> int | None:
    """A descriptor that holds the folder's lock against other threads and processes, until `unlock`."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:  # Some network file systems cannot lock a folder. Turns and conflicts still hold.
        pass
    return descriptor


def unlock(descriptor: int) -> None:
    """Closing is not enough, since a child that is just being started has the descriptor too."""
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Waits for the folder's lock, and holds it within the block."""
    lock = try_lock(folder, wait=True)
    assert lock is not None
    try:
        yield
    finally:
        unlock(lock)


def depth_of(path: str) -> int:
    return path.count("/")


def parents_of(path: str) -> Iterator[str]:
    """The folders above a relative path, the nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def printable(path: str) -> str:
    """A name as text that can be stored and shown, also if it is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def name_some(paths: Collection[str], limit: int = 5) -> str:
    """A list of paths for a message."""
    shown = ", ".join(printable(path) for path in sorted(paths)[:limit])
    return shown if len(paths) <= limit else f"{shown} and {len(paths) - limit:,} more"
