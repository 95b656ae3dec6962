"""Lists the files beside a log, and puts the rotated ones in order. All of it blocks."""

import os
import re
import time
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

ARCHIVES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
COARSEST_FILE_TIME = 2.0
_COUNT = re.compile(r"[._-](\d{1,3})")
_DATE = re.compile(r"[._-]\d{4}-?\d\d-?\d\d[\dT._-]*")

_Entries = list[tuple[str, int]]
"""Names with their inodes, sorted."""


class FolderChanged(Exception):
    """A rotation went on during a search, which must be made again."""


class RotatedFile(NamedTuple):
    """A file beside a log."""

    path: Path
    inode: int
    written: float
    order: tuple[int, ...] | None
    """The numbers in its name: a date, or a count with a minus sign. None if it has neither."""

    @property
    def is_archive(self) -> bool:
        return self.path.suffix in ARCHIVES


class LogFolder:
    """The folder of one log, as it was when this was made."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._entries = _entries(log.parent)

    def with_inode(self, inode: int) -> RotatedFile | None:
        name = next((name for name, each in self._entries if each == inode and name != self._log.name), None)
        return RotatedFile(self._log.with_name(name), inode, 0, self._order(name)) if name else None

    def relatives(self, since: float) -> list[RotatedFile]:
        """The files whose names begin like the log's, and that were written since then. Oldest first."""
        found = []
        for name, inode in self._named_alike(self._entries):
            with suppress(OSError):
                path = self._log.with_name(name)
                if (written := path.stat().st_mtime) >= since:
                    found.append(RotatedFile(path, inode, written, self._order(name)))
        return sorted(found, key=lambda each: each.written)

    def series(self, since: float) -> list[RotatedFile]:
        """The rotated logs that were written since then, in the order in which they had the log's name."""
        rotated = [each for each in self.relatives(0) if each.order]
        # While a log is being packed, it is there twice. The plain one is whole.
        recent = sorted((each for each in rotated if each.written >= since), key=lambda e: not e.is_archive)
        series = [each for _, each in sorted({each.order or (): each for each in recent}.items())]
        counted = [each for each in series if _is_counted(each)]
        dated = [each for each in series if not _is_counted(each)]
        if _counts_up([each for each in rotated if _is_counted(each)]):
            counted.reverse()
        return [*dated, *counted] if rotated and _is_counted(rotated[-1]) else [*counted, *dated]

    def is_being_packed(self, rotated: RotatedFile) -> bool:
        return rotated.is_archive and any(name == rotated.path.stem for name, _ in self._entries)

    def require_unchanged(self) -> None:
        """Raises FolderChanged if a file that may be a rotated log has come, gone or been renamed."""
        changed = {*self._named_alike(self._entries)} ^ {*self._named_alike(_entries(self._log.parent))}
        if any(name.startswith(self._log.name) or self._order(name) for name, _ in changed):
            raise FolderChanged

    def require_log(self, file: BinaryIO | None) -> None:
        """Raises FolderChanged unless this file has the log's name, or with None no file."""
        with suppress(OSError):
            if (
                os.path.samestat(self._log.stat(), os.fstat(file.fileno()))
                if file
                else not self._log.is_file()
            ):
                return
        raise FolderChanged

    def _named_alike(self, entries: _Entries) -> _Entries:
        start, end = (bisect_left(entries, (self._log.stem + last,)) for last in ("", "\U0010ffff"))
        return [entry for entry in entries[start:end] if entry[0] != self._log.name]

    def _order(self, name: str) -> tuple[int, ...] | None:
        """`app.log.2` is before `app.log.1`, and dates count up. `worker-2.log` is another worker's."""
        stem, suffix = self._log.stem, self._log.suffix
        if not name.startswith(stem):
            return None
        rest = os.path.splitext(name)[0] if name.endswith(tuple(ARCHIVES)) else name  # noqa: PTH122
        rest = rest.removeprefix(stem)
        if rest.startswith(suffix) and (counted := _COUNT.fullmatch(rest.removeprefix(suffix))):
            return (-int(counted[1]),)
        for date in (rest.removeprefix(suffix), rest.removesuffix(suffix)):
            if len(date) == len(rest) - len(suffix) and _DATE.fullmatch(date):
                return tuple(map(int, re.findall(r"\d+", date)))
        return None


def is_settled(status: os.stat_result) -> bool:
    """Whether the last change is so long ago that the next one must give the file another time."""
    return time.time() - status.st_ctime > COARSEST_FILE_TIME


def _is_counted(rotated: RotatedFile) -> bool:
    return (rotated.order or ()) <= (0,)


def _counts_up(by_time: list[RotatedFile]) -> bool:
    """Whether `app.log.3` is later than `app.log.2`, as with Log4j 2. Two files are too few to tell."""
    return len(by_time) > 2 and all(
        (older.order or ()) > (newer.order or ()) and newer.written - older.written > COARSEST_FILE_TIME
        for older, newer in pairwise(by_time)
    )


def _entries(folder: Path) -> _Entries:
    try:
        status = folder.stat()
        # A folder with thousands of logs is not listed once for each.
        return (
            _settled_list(folder, status.st_ino, status.st_ctime_ns) if is_settled(status) else _list(folder)
        )
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


@lru_cache(maxsize=1)
def _settled_list(folder: Path, inode: int, changed: int) -> _Entries:
    return _list(folder)


def _list(folder: Path) -> _Entries:
    with os.scandir(folder) as entries:
        return sorted((entry.name, entry.inode()) for entry in entries)
