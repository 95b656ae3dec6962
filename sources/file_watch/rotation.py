"""Finds what has become of a rotated log: the renamed file, a copy, or an archive. All of it blocks."""

import math
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from sources.file_watch.access import FileAccess
from sources.file_watch.cursors import (
    CHUNK_SIZE,
    MARK_LENGTH,
    Cursor,
    Fingerprint,
    begins_with,
    head_of,
    mark_of,
)
from sources.file_watch.log_folder import ARCHIVES, COARSEST_FILE_TIME, FolderChanged, LogFolder, RotatedFile

_MAX_UNPACKED_SIZE = 1024**3

Opened = tuple[Cursor, BinaryIO]
"""A file that the caller must close, and the place to read from."""


@dataclass(slots=True)
class Unseen:
    """The logs that were rotated since the last search."""

    newest: Fingerprint
    """Where the next search begins."""
    exist: bool
    """There are some, though they may be empty or be read under their own names."""
    files: list[Opened] = field(default_factory=list)
    """Those to read, oldest first."""
    unreadable: list[Path] = field(default_factory=list)


class Rotations:
    """Searches the folder of one log. `is_watched` says which files the source reads by themselves.

    A rotation that is under way can hide a file. So no search says that a file is missing unless the
    folder stood still meanwhile, and otherwise it raises FolderChanged.
    """

    def __init__(
        self, log: Path, access: FileAccess, scratch: Path, is_watched: Callable[[str], bool]
    ) -> None:
        self._log = log
        self._folder = LogFolder(log)
        self._access = access
        self._scratch = scratch
        self._is_watched = is_watched

    def is_renamed(self, cursor: Cursor) -> bool:
        """Whether the cursor's file is still in the folder."""
        return self._folder.with_inode(cursor.inode) is not None

    def has_kept(self, cursor: Cursor, original: BinaryIO) -> bool:
        """Whether a file that has lost the log's name is in the folder, itself or as a copy."""
        head, since = head_of(original), os.fstat(original.fileno()).st_mtime - COARSEST_FILE_TIME
        if self.is_renamed(cursor) or any(self._head(each) == head for each in self._folder.relatives(since)):
            return True
        self._folder.require_unchanged()
        return False

    def find(self, cursor: Cursor) -> Opened | None:
        """Opens the cursor's file under its new name, or else a copy or an archive of it."""
        renamed = self._folder.with_inode(cursor.inode)
        if renamed and self._may_be(cursor, renamed) and (file := self._open(renamed, cursor)):
            return cursor, file
        for each in () if cursor.is_blank else self._folder.relatives(cursor.written - COARSEST_FILE_TIME):
            if not self._is_read_anyway(each) and (file := self._open(each, cursor)):
                return cursor.detached(), file
        self._folder.require_unchanged()
        return None

    def newest(self) -> Fingerprint:
        """Of the last rotated log that has any text."""
        for each in reversed(self._folder.series(0)):
            if head := self._head(each):
                return Fingerprint.of(head, each.written)
        return Fingerprint()

    def unseen(self, cursor: Cursor, seen: Collection[BinaryIO], present: BinaryIO | None) -> Unseen:
        """The logs that were rotated after `cursor.after` and after the files that were `seen`.

        `present` is the file that has the log's name, and then `cursor` is its own.
        """
        known = [each for each in (cursor.after, *map(Fingerprint.of_file, seen)) if each and each.length]
        # Release 0.1.0 stored no time.
        since = cursor.written or max((each.written for each in known), default=time.time())
        oldest = min([since, *(each.written for each in known)]) - COARSEST_FILE_TIME
        with ExitStack() as opened:
            # Once the files are open, further rotations do no harm, however long it takes to unpack them.
            raw: dict[RotatedFile, BinaryIO] = {}
            series = self._folder.series(oldest)
            for each in series:
                with suppress(OSError):
                    raw[each] = opened.enter_context(self._access.open(str(each.path)))
            self._folder.require_unchanged()
            self._folder.require_log(present)
            heads = {each: _head(each, raw.get(each)) for each in series}
            later = _later(heads, known, since, is_exact=cursor.after is not None)
            texts = {
                each: opened.enter_context(text)
                for each in later
                if each in raw and (text := self._text(each, raw[each], Cursor(0)))
            }
            if present and later and _is_being_copied(present, later[-1], texts.get(later[-1])):
                del heads[later.pop()]
            if present and not cursor.fits(present):  # It was truncated meanwhile.
                raise FolderChanged
            prints = [Fingerprint.of(head, each.written) for each, head in heads.items() if head]
            found = Unseen(prints[-1] if prints else cursor.after or Fingerprint(), bool(later))
            for each in later:
                if self._is_read_anyway(each) or heads[each] == b"":
                    continue
                if each in texts:
                    start = Cursor(each.inode).begun(texts[each])
                    file = os.fdopen(os.dup(texts[each].fileno()), "rb")
                    found.files.append((start.detached() if each.is_archive else start, file))
                elif not self._folder.is_being_packed(each):
                    found.unreadable.append(each.path)
            return found

    def _may_be(self, cursor: Cursor, renamed: RotatedFile) -> bool:
        """An inode is soon used again, and a file that was empty has no text to be known by."""
        if not cursor.is_blank:
            return True
        # `unseen` takes those whose names have an order.
        return (
            renamed.order is None and not renamed.is_archive and renamed.path.name.startswith(self._log.stem)
        )

    def _open(self, rotated: RotatedFile, cursor: Cursor) -> BinaryIO | None:
        with suppress(OSError), self._access.open(str(rotated.path)) as raw:
            return self._text(rotated, raw, cursor)
        return None

    def _text(self, rotated: RotatedFile, raw: BinaryIO, cursor: Cursor) -> BinaryIO | None:
        """Its text from the cursor on, at the offsets that it had in the log. None if it is another file."""
        with suppress(OSError), ExitStack() as on_failure:
            if rotated.is_archive:
                file: BinaryIO = on_failure.enter_context(tempfile.TemporaryFile(dir=self._scratch))
                _unpack(rotated, raw, cursor, file)
            else:
                file = on_failure.enter_context(os.fdopen(os.dup(raw.fileno()), "rb"))
            if cursor.fits(file):
                on_failure.pop_all()
                return file
        return None

    def _head(self, rotated: RotatedFile) -> bytes | None:
        with suppress(OSError), self._access.open(str(rotated.path)) as raw:
            return _head(rotated, raw)
        return None

    def _is_read_anyway(self, rotated: RotatedFile) -> bool:
        return not rotated.is_archive and self._is_watched(rotated.path.name)


def _later(
    heads: dict[RotatedFile, bytes | None], known: list[Fingerprint], since: float, *, is_exact: bool
) -> list[RotatedFile]:
    """Of a series, those after the last known one. Without `is_exact`, older ones may be unknown."""
    series, start = list(heads), 0
    for each in known:
        # Logs may begin alike. Then the time tells which is meant.
        matches = [
            (abs(file.written - each.written), -place)
            for place, file in enumerate(series, 1)
            if each.matches(heads[file] or b"")
        ]
        if matches:
            start = max(start, -min(matches)[1])
    if start or is_exact:  # Some programs give an archive only the whole seconds of its log's time.
        return [file for file in series[start:] if file.written >= math.floor(since)]
    return [file for file in series if file.written > since]


def _is_being_copied(log: BinaryIO, newest: RotatedFile, text: BinaryIO | None) -> bool:
    """Whether the newest rotated file is a copy of the log, which is about to be truncated."""
    if text is None:  # An archive cannot be read before it is whole.
        return newest.is_archive and abs(time.time() - newest.written) < COARSEST_FILE_TIME
    is_recent = newest.written >= os.fstat(log.fileno()).st_mtime - COARSEST_FILE_TIME
    return is_recent and bool(head_of(text)) and begins_with(log, text)


def _head(rotated: RotatedFile, raw: BinaryIO | None) -> bytes | None:
    """None if it cannot be read."""
    if raw:
        with suppress(OSError), _reader(rotated, raw) as text:
            return text.read(MARK_LENGTH)
    return None


def _unpack(archive: RotatedFile, raw: BinaryIO, cursor: Cursor, target: BinaryIO) -> None:
    """What has been read stays a hole in `target`, but for its head and the mark."""
    with _reader(archive, raw) as text:
        target.write(head := text.read(MARK_LENGTH))
        target.seek(text.seek(max(0, cursor.offset - MARK_LENGTH)))
        target.write(before := text.read(min(cursor.offset, MARK_LENGTH)))
        if mark_of(before) != cursor.mark if cursor.offset else not cursor.may_begin_with(head):
            raise OSError("it is the archive of another file")
        while chunk := text.read(CHUNK_SIZE):
            target.write(chunk)
            if target.tell() - cursor.offset > _MAX_UNPACKED_SIZE:
                raise OSError("it unpacks to too much")
    target.flush()
    os.utime(target.fileno(), (archive.written, archive.written))


@contextmanager
def _reader(rotated: RotatedFile, raw: BinaryIO) -> Iterator[BinaryIO]:
    """Raises OSError, also for an archive that is damaged or not yet whole."""
    from lzma import LZMAError

    raw.seek(0)
    try:
        yield import_module(ARCHIVES[rotated.path.suffix]).open(raw) if rotated.is_archive else raw
    except (EOFError, zlib.error, LZMAError) as error:
        raise OSError(str(error)) from error
