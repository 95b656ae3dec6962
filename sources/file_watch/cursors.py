"""The place in a log up to which it has been read, and the logs that are kept open."""

import os
import resource
import threading
from collections import OrderedDict
from dataclasses import dataclass, replace
from enum import StrEnum
from hashlib import blake2b
from secrets import randbits
from typing import Any, BinaryIO, Self

from sources.file_watch.formats import encoding_of
from sources.lines import MAX_LINE_LENGTH, cut_lines

CHUNK_SIZE = 64 * 1024
MARK_LENGTH = 1024
_MAX_OPEN_LOGS = 4096


class LogStatus(StrEnum):
    """What it means if a cursor's file cannot be found. The values are stored."""

    LIVE = "live"
    """Lines may be lost."""
    DONE = "done"
    """Nothing: it was rotated and read to its end."""
    BINARY = "binary"
    """Nothing: it has no lines."""
    ON_BRANCH = "on-branch"
    """It left with a git branch, and may come back."""


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The first bytes and the time of a file, by which it is known in a copy. The fields are stored."""

    length: int = 0
    """With 0, it stands for no file."""
    digest: str = ""
    written: float = 0

    @classmethod
    def of(cls, head: bytes, written: float) -> Self:
        return cls(len(head), mark_of(head), written)

    @classmethod
    def of_file(cls, file: BinaryIO) -> Self:
        written = os.fstat(file.fileno()).st_mtime
        return cls.of(head_of(file), written)

    def matches(self, head: bytes) -> bool:
        return mark_of(head[: self.length]) == self.digest


@dataclass(frozen=True, slots=True)
class Cursor:
    """A place in one file. The fields are stored, in this order."""

    inode: int
    """Negative if only a copy of the file can be left, which is found by the mark."""
    offset: int = 0
    mark: str = ""
    """A digest of the bytes before the offset. It differs once the file has been truncated or rewritten."""
    skipping: bool = False
    written: float = 0
    """The file's time when it was last looked at. It is from the disk's clock, which may not be ours."""
    status: str = LogStatus.LIVE
    head: Fingerprint | None = None
    """Stands in for the mark while the offset is 0, if the file has any text."""
    after: Fingerprint | None = None
    """The last rotated log that is known, if there was a search. Those that follow it have not been read."""

    @classmethod
    def from_stored(cls, fields: list[Any]) -> Self:
        return cls(*fields[:6], *(each and Fingerprint(*each) for each in fields[6:]))

    @classmethod
    def at_end(cls, file: BinaryIO, encoding: str | None) -> Self:
        """After the last whole line."""
        status = os.fstat(file.fileno())
        start, data = end_of(file, status.st_size)
        codec = codec_of(file, encoding)
        newline = "\n".encode(codec or "utf-8")
        found = data.rfind(newline)
        offset = start + (found - found % len(newline) + len(newline) if found >= 0 else 0)
        kind = LogStatus.LIVE if codec else LogStatus.BINARY
        return cls(
            status.st_ino, offset, mark_at(file, offset), found < 0 and start > 0, status.st_mtime, kind
        )

    @property
    def is_blank(self) -> bool:
        """Its file was empty, so any file fits it."""
        return not self.offset and self.head is None

    def begun(self, file: BinaryIO) -> Self:
        """With the file's `head` and time, if it was blank and the file has text by now."""
        if self.is_blank and (head := Fingerprint.of_file(file)).length:
            return replace(self, head=head, written=head.written)
        return self

    def fits(self, file: BinaryIO) -> bool:
        """Whether the file has what was seen in the cursor's own."""
        return mark_at(file, self.offset) == self.mark if self.offset else self.may_begin_with(head_of(file))

    def may_begin_with(self, data: bytes) -> bool:
        return self.head is None or self.head.matches(data)

    def detached(self) -> Self:
        """The same place, for a file whose inode may now be another's."""
        return replace(self, inode=-1 - randbits(52))


class OpenLogs:
    """Open files by their cursor's `inode`. An open file can be read to its end even after it is deleted.

    All sources together use at most a quarter of the process's descriptors. Past that, busy logs go first.
    """

    def __init__(self) -> None:
        self._files: dict[int, BinaryIO] = {}
        self._optional: OrderedDict[int, None] = OrderedDict()
        """Those that may be closed to make room, the longest idle first."""

    def get(self, inode: int) -> BinaryIO | None:
        return self._files.get(inode)

    def keep(self, inode: int, file: BinaryIO, *, is_busy: bool) -> None:
        """For a file that has its name, and so can be opened again. The caller still closes `file`."""
        if inode in self._optional:
            if is_busy:
                self._optional.move_to_end(inode)
            return
        if is_busy and self._optional and _open_count.is_at_limit():
            self.close(next(iter(self._optional)))
        if inode in self._files or not _open_count.is_at_limit():
            self.require(inode, file)
            self._optional[inode] = None

    def require(self, inode: int, file: BinaryIO) -> None:
        """For a file that has lost its name. It stays open until `close`."""
        self._optional.pop(inode, None)
        if inode not in self._files:
            self._files[inode] = os.fdopen(os.dup(file.fileno()), "rb", buffering=0)
            _open_count.add(1)

    def close_if_short(self, inode: int) -> None:
        """For a file that can be found again."""
        if _open_count.is_at_limit():
            self.close(inode)

    def close(self, inode: int) -> None:
        self._optional.pop(inode, None)
        if file := self._files.pop(inode, None):
            _open_count.add(-1)
            file.close()

    def close_all(self) -> None:
        for inode in list(self._files):
            self.close(inode)


class _OpenCount:
    def __init__(self) -> None:
        self._count = 0
        self._lock = threading.Lock()

    def add(self, change: int) -> None:
        with self._lock:
            self._count += change

    def is_at_limit(self) -> bool:
        return self._count >= min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, _MAX_OPEN_LOGS)


_open_count = _OpenCount()


def read_lines(
    file: BinaryIO, cursor: Cursor, encoding: str | None, *, to_end: bool = False
) -> tuple[list[str | None], Cursor, int]:
    """The next lines, the cursor after them, and the file's size. With `to_end`, a last line needs no end."""
    status = os.fstat(file.fileno())
    if status.st_size == cursor.offset:
        return [], cursor, status.st_size
    if (codec := codec_of(file, encoding)) is None:
        return [], replace(cursor, status=LogStatus.BINARY), status.st_size
    before = min(cursor.offset, MARK_LENGTH)
    for wanted in (CHUNK_SIZE, MAX_LINE_LENGTH + 4):
        # One read for the mark and the lines, so that a truncation cannot come between them.
        data = os.pread(file.fileno(), before + wanted, cursor.offset - before)
        is_last = len(data) < before + wanted
        cut = cut_lines(
            data[before:] + ("\n".encode(codec) if to_end and is_last else b""), cursor.skipping, codec
        )
        if cut.used or is_last:
            break
    if not cut.used or (mark_of(data[:before]) != cursor.mark if before else not cursor.may_begin_with(data)):
        return [], cursor, status.st_size
    used = min(cut.used, len(data) - before)
    mark = mark_of(data[: before + used])
    return (
        cut.lines,
        Cursor(cursor.inode, cursor.offset + used, mark, cut.skipping, status.st_mtime, after=cursor.after),
        status.st_size,
    )


def codec_of(file: BinaryIO, default: str | None) -> str | None:
    # A writer that keeps its place in a truncated file leaves NULs at the start.
    return encoding_of(os.pread(file.fileno(), 256, 0).lstrip(b"\0"), default)


def head_of(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), MARK_LENGTH, 0)


def mark_of(before: bytes) -> str:
    """The mark of the place that follows these bytes."""
    return blake2b(before[-MARK_LENGTH:], digest_size=8).hexdigest()


def mark_at(file: BinaryIO, offset: int) -> str:
    start = max(0, offset - MARK_LENGTH)
    return mark_of(os.pread(file.fileno(), offset - start, start)) if offset else ""


def begins_with(file: BinaryIO, other: BinaryIO) -> bool:
    """Whether the file has all that the other has, as far as a mark tells."""
    size = os.fstat(other.fileno()).st_size
    return mark_at(file, size) == mark_at(other, size)


def end_of(file: BinaryIO, size: int) -> tuple[int, bytes]:
    start = max(0, size - CHUNK_SIZE) & ~1  # even, for UTF-16
    return start, os.pread(file.fileno(), size - start, start)
