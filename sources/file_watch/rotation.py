"""Finds what has become of a rotated log: the renamed file, a copy, or an archive. All of it blocks."""

import os
import re
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sources.file_watch.access import FileAccess
from sources.file_watch.cursors import CHUNK_SIZE, MARK_LENGTH, Cursor, mark_of

_ARCHIVES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_MAX_UNPACKED_SIZE = 1024**3
_COARSEST_FILE_TIME = 2.0
_MAX_SEARCHES = 5

Opened = tuple[Cursor, BinaryIO]
"""A file that the caller must close, and the place to read from."""


class RotatedFile(NamedTuple):
    """A file beside a log, whose name begins like the log's."""

    path: Path
    inode: int
    written: float
    order: tuple[int, ...] | None
    """Greater for a later one. None if its name is not that of a rotated log."""

    @property
    def is_archive(self) -> bool:
        return self.path.suffix in _ARCHIVES


class Rotations:
    """The folder of one log, as it is now. `is_watched` says which files the source reads by themselves."""

    def __init__(
        self, log: Path, access: FileAccess, scratch: Path, is_watched: Callable[[str], bool]
    ) -> None:
        self._log = log
        self._access = access
        self._scratch = scratch
        self._is_watched = is_watched

    def renamed(self, cursor: Cursor) -> Path | None:
        """The file in the folder that has the cursor's inode."""
        with suppress(OSError), os.scandir(self._log.parent) as entries:
            for entry in entries if cursor.inode > 0 else ():
                # An inode is soon used again. Where nothing was read that could be compared, the name tells.
                if entry.inode() == cursor.inode and (cursor.offset or self._is_plain_relative(entry.name)):
                    return Path(entry.path)
        return None

    def find(self, cursor: Cursor) -> Opened | None:
        """Opens the cursor's file under its new name, or else a copy or an archive of it."""
        return next(iter(self._between_renames(partial(self._find, cursor))), None)

    def later(
        self, cursor: Cursor, own: BinaryIO | None, present: BinaryIO | None, seen: Collection[BinaryIO]
    ) -> list[Opened]:
        """Opens the files that were rotated after the cursor's `own` and before `present`, oldest first.

        It leaves out copies of the files that were `seen`.
        """
        return self._between_renames(partial(self._later, cursor, own, present, seen))

    def last_written(self) -> float:
        """The time of the newest rotated file, or 0."""
        return max((each.written for each in self._relatives(0) if each.order), default=0)

    def has_copy(self, original: BinaryIO) -> bool:
        head, since = _head_of(original), os.fstat(original.fileno()).st_mtime - _COARSEST_FILE_TIME
        return any(self._head(each) == head for each in self._relatives(since))

    def _between_renames(self, search: Callable[[], Iterable[Opened]]) -> list[Opened]:
        """A rotation under way can hide a file from a search, which is then made again."""
        found: list[Opened] = []
        for _ in range(_MAX_SEARCHES):
            for _, file in found:
                file.close()
            before = {each[:2] for each in self._relatives(0)}
            found = list(search())
            if before == {each[:2] for each in self._relatives(0)}:
                break
        return found

    def _find(self, cursor: Cursor) -> list[Opened]:
        path = self.renamed(cursor)
        if path and (file := self._open(RotatedFile(path, cursor.inode, 0, None), cursor)):
            return [(cursor, file)]
        for each in self._relatives(cursor.written - _COARSEST_FILE_TIME) if cursor.offset else ():
            if not self._is_read_anyway(each) and (file := self._open(each, cursor)):
                return [(cursor.detached(), file)]
        return []

    def _later(
        self, cursor: Cursor, own: BinaryIO | None, present: BinaryIO | None, seen: Collection[BinaryIO]
    ) -> Iterator[Opened]:
        since = os.fstat(own.fileno()).st_mtime if own and _head_of(own) else cursor.written
        if not since:  # Release 0.1.0 stored no time, so any older file could be taken for a later one.
            return
        heads = {
            each: self._head(each) for each in self._relatives(since - _COARSEST_FILE_TIME) if each.order
        }
        seen_heads = tuple(filter(None, map(_head_of, seen)))
        first, last = (_order_of(file, heads) for file in (own, present))
        found: dict[tuple[int, ...], RotatedFile] = {}
        # While a file is being packed, it is there twice.
        for each in sorted(heads, key=lambda each: not each.is_archive):
            order = each.order or ()
            is_later = each.written > since if first is None else order > first and each.written >= since
            is_seen = not heads[each] or heads[each].startswith(seen_heads)
            if is_later and not is_seen and (last is None or order < last):
                found[order] = each
        for _, each in sorted(found.items()):
            start = Cursor.at_start(each.inode)
            if not self._is_read_anyway(each) and (file := self._open(each, start)):
                yield (start.detached() if each.is_archive else start), file

    def _open(self, rotated: RotatedFile, cursor: Cursor) -> BinaryIO | None:
        """Its text from the cursor on, at the offsets that it had in the log. None if it is another file."""
        with suppress(OSError), ExitStack() as on_failure:
            if rotated.is_archive:
                file: BinaryIO = on_failure.enter_context(tempfile.TemporaryFile(dir=self._scratch))
                self._unpack(rotated, cursor, file)
            else:
                file = on_failure.enter_context(self._access.open(str(rotated.path)))
            if cursor.fits(file):
                on_failure.pop_all()
                return file
        return None

    def _unpack(self, archive: RotatedFile, cursor: Cursor, target: BinaryIO) -> None:
        """What has been read stays a hole in `target`, but for its head and the mark."""
        with self._reader(archive) as text:
            target.write(text.read(MARK_LENGTH))
            target.seek(text.seek(max(0, cursor.offset - MARK_LENGTH)))
            target.write(before := text.read(min(cursor.offset, MARK_LENGTH)))
            if cursor.offset and mark_of(before) != cursor.mark:
                raise OSError("it is the archive of another file")
            while chunk := text.read(CHUNK_SIZE):
                target.write(chunk)
                if target.tell() - cursor.offset > _MAX_UNPACKED_SIZE:
                    raise OSError("it unpacks to too much")
        target.flush()
        os.utime(target.fileno(), (archive.written, archive.written))

    def _head(self, rotated: RotatedFile) -> bytes:
        with suppress(OSError), self._reader(rotated) as text:
            return text.read(MARK_LENGTH)
        return b""

    @contextmanager
    def _reader(self, rotated: RotatedFile) -> Iterator[BinaryIO]:
        """Raises OSError, also for an archive that is damaged or not yet whole."""
        from lzma import LZMAError

        with self._access.open(str(rotated.path)) as file:
            try:
                yield import_module(_ARCHIVES[rotated.path.suffix]).open(file) if rotated.is_archive else file
            except (EOFError, zlib.error, LZMAError) as error:
                raise OSError(str(error)) from error

    def _relatives(self, since: float) -> list[RotatedFile]:
        """Those written since then, oldest first."""
        found = []
        with suppress(OSError), os.scandir(self._log.parent) as entries:
            for entry in entries:
                if entry.name.startswith(self._log.stem) and entry.name != self._log.name:
                    with suppress(OSError):
                        written, order = entry.stat().st_mtime, self._order(entry.name)
                        found.append(RotatedFile(Path(entry.path), entry.inode(), written, order))
        return sorted((each for each in found if each.written >= since), key=lambda each: each.written)

    def _is_read_anyway(self, rotated: RotatedFile) -> bool:
        return not rotated.is_archive and self._is_watched(rotated.path.name)

    def _is_plain_relative(self, name: str) -> bool:
        return name.startswith(self._log.stem) and not name.endswith(tuple(_ARCHIVES))

    def _order(self, name: str) -> tuple[int, ...] | None:
        """`app.log.2` is before `app.log.1`, and dates count up. `worker-2.log` is another worker's."""
        stem, suffix = re.escape(self._log.stem), re.escape(self._log.suffix)
        packed = "|".join(map(re.escape, _ARCHIVES))
        if counted := re.fullmatch(rf"{stem}{suffix}[._-](\d{{1,3}})(?:{packed})?", name):
            return (-int(counted[1]),)
        date = r"[._-](\d{4}-?\d\d-?\d\d[\dT._-]*)"
        if dated := re.fullmatch(rf"{stem}(?:{suffix}{date}|{date}{suffix})(?:{packed})?", name):
            return tuple(map(int, re.findall(r"\d+", dated[1] or dated[2])))
        return None


def _order_of(file: BinaryIO | None, heads: dict[RotatedFile, bytes]) -> tuple[int, ...] | None:
    """The place of an open file among the rotated ones, if it is there."""
    own = _head_of(file) if file else b""
    return max(
        (each.order for each, head in heads.items() if each.order and own and head == own), default=None
    )


def _head_of(file: BinaryIO) -> bytes:
    """The first bytes, by which a file is known in a copy."""
    return os.pread(file.fileno(), MARK_LENGTH, 0)
