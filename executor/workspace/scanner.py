"""Lists every file below some folders, with the facts that tell whether it has changed.

For a large tree this file runs as a program, so that it can use two cores and the daemon's event
loop is not slowed. It therefore imports nothing of Reactor's.
"""

import marshal
import os
import sys

STAGING_PREFIX = ".reactor-apply-"
"""The name of the folder in which a change is prepared. It is never copied."""

_TYPE, _FOLDER = 0o170000, 0o040000
_FILES_BEFORE_FORK = 2000  # By then, enough folders are known to share them evenly.
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Row = tuple[int, int, int, int, int]
"""Mode, size, time of the last write, time of the last change, and inode. A folder has only its mode."""
Totals = tuple[dict[str, bytes], int, int, list[str], list[str]]


def read_folder(prefix: str, folder: str, skip: frozenset[str]) -> dict[str, Row]:
    """The entries of `prefix + folder`. With a prefix it is a copy, whose folders Reactor keeps usable."""
    rows: dict[str, Row] = {}
    descriptor = os.open(prefix + folder, _OPEN_FOLDER)
    try:
        for name in os.listdir(descriptor):  # noqa: PTH208
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            mode = status.st_mode
            if mode & _TYPE != _FOLDER:
                rows[name] = (mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            elif prefix or not name.startswith(STAGING_PREFIX):
                if prefix and mode & 0o700 != 0o700:
                    os.chmod(name, (mode := mode | 0o700) & 0o7777, dir_fd=descriptor)
                rows[name] = (mode, 0, 0, 0, 0)
    finally:
        os.close(descriptor)
    for path in skip:
        parent, _, name = path.rpartition("/")
        if parent == folder:
            rows.pop(name, None)
    return rows


def encode(rows: dict[str, Row]) -> bytes:
    return marshal.dumps(rows, 2)  # In this version of the format, equal values give equal bytes.


def scan(prefix: str, waiting: list[str], skip: frozenset[str], recent_ns: int, max_files: int) -> Totals:
    """The fields of a `Listing`: rows by folder, count, size, recent files and unreadable folders.

    It goes breadth first. If it stops past `max_files`, the folders that it did not read stay in `waiting`.
    """
    folders: dict[str, bytes] = {}
    count = size = taken = 0
    recent, unreadable = [], []
    while taken < len(waiting) and count <= max_files:
        folder = waiting[taken]
        taken += 1
        try:
            rows = read_folder(prefix, folder, skip)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            unreadable.append(folder)
            continue
        for name, row in rows.items():
            if row[0] & _TYPE == _FOLDER:
                waiting.append(f"{folder}/{name}")
            else:
                size += row[1]
                # Where times are whole seconds, a second write can go unnoticed for much longer.
                if row[3] > recent_ns - 2 * 10**9 and (row[3] > recent_ns or not row[3] % 10**9):
                    recent.append(f"{folder}/{name}")
        count += len(rows)
        folders[folder] = encode(rows)
    del waiting[:taken]
    return folders, count, size, recent, unreadable


def main() -> None:
    """Reads the arguments of `scan`, and writes its result in parts, which two processes share."""
    prefix, waiting, skip, recent_ns, max_files = marshal.loads(sys.stdin.buffer.read())
    _write(scan(prefix, waiting, skip, recent_ns, _FILES_BEFORE_FORK))
    if waiting:
        child = os.fork()
        half = scan(prefix, waiting[bool(child) :: 2], skip, recent_ns, max_files)
        if child and os.waitpid(child, 0)[1]:
            sys.exit(1)
        _write(half)


def _write(part: Totals) -> None:
    sys.stdout.buffer.write(marshal.dumps(part))
    sys.stdout.flush()


if __name__ == "__main__":
    main()
