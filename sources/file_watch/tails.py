"""Reads the new lines of logs. A cursor belongs to a file, not to its name, so it survives a rotation."""

import os
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass, replace
from hashlib import blake2b
from pathlib import Path
from typing import BinaryIO

from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.file_watch.access import FileAccess, is_absent
from sources.file_watch.formats import encoding_of
from sources.file_watch.tracker import (
    FileChange,
    FileTracker,
    ScanResult,
    cannot_read,
    loaded_name,
    saved_name,
)
from sources.file_watch.tree import FileTree
from sources.lines import MAX_LINE_LENGTH, cut_lines, line_readings

_KEY = "log:"
_CHUNK = 64 * 1024
_MARK_LENGTH = 1024
_ROTATED_KEPT = 2


@dataclass(frozen=True, slots=True)
class _Cursor:
    inode: int
    offset: int = 0
    mark: str = ""
    """A digest of the bytes before the offset. It differs once the file has been truncated or rewritten."""
    skipping: bool = False


class TailTracker(FileTracker):
    """Gives a reading for each new line, and keeps a cursor for each file."""

    def __init__(
        self,
        tree: FileTree,
        access: FileAccess,
        services: Services,
        state: Mapping[str, Json],
        encoding: str | None,
    ) -> None:
        super().__init__(tree, access, services)
        self._encoding = encoding
        self._cursors = {
            loaded_name(key[len(_KEY) :]): [_Cursor(*cursor) for cursor in value]
            for key, value in state.items()
            if key.startswith(_KEY)
        }
        """For each name, the files that were rotated away and may still be written to, then the present."""
        self._owners = {cursor.inode: name for name, cursors in self._cursors.items() for cursor in cursors}
        self._moved: dict[int, Path] = {}
        self._errors: dict[str, str] = {}

    def known(self) -> Collection[str]:
        return self._cursors

    def sample(self, name: str) -> Reading:
        """The last whole line."""
        try:
            with self._access.open(self._tree.path(name)) as file:
                size, encoding = os.fstat(file.fileno()).st_size, _codec(file, self._encoding) or "utf-8"
                lines = _end_of(file, size)[1].decode(encoding, "replace").split("\n")[:-1]
        except OSError as error:
            return self._failure(name, error)
        last = next((line for line in reversed(lines) if line.strip()), "")
        meta = self._meta(name, size, FileChange.MODIFIED)
        readings = line_readings([last], meta, self._services, meta["path"], encoding=self._encoding)
        return readings[0] if readings else Reading("", meta, meta["path"])

    def look(self, name: str, result: ScanResult, *, baseline: bool) -> None:
        path = self._tree.path(name)
        try:
            with self._access.open(path) as file:
                self._follow(name, file, result, baseline)
            self._errors.pop(name, None)
        except OSError as error:
            if is_absent(error, path):
                self._save(name, self._finish(name, self._cursors.get(name, []), result)[0], result)
            elif self._errors.get(name) != cannot_read(error):
                self._errors[name] = cannot_read(error)
                result.readings.append(replace(self._failure(name, error), baseline=baseline and name != ""))

    def _follow(self, name: str, file: BinaryIO, result: ScanResult, baseline: bool) -> None:
        inode = os.fstat(file.fileno()).st_ino
        cursor = self._claim(inode, name, result)
        earlier = [each for each in self._cursors.get(name, []) if each.inode != inode]
        rotated, gone = self._finish(name, earlier, result)
        if cursor is None and baseline:
            cursor = _at_end(file, inode, self._encoding)
        elif cursor is None:
            # An editor that saves a log puts a copy in its place, whose old lines are not news.
            cursor = replace(gone, inode=inode) if gone else _Cursor(inode)
        if name not in result.again:  # the rotated file's lines come first
            cursor = self._advance(name, file, cursor, result)
        self._save(name, [*rotated[-_ROTATED_KEPT:], cursor], result)

    def _claim(self, inode: int, name: str, result: ScanResult) -> _Cursor | None:
        """The file's cursor, taken from the name that it had before if it was renamed."""
        owner = self._owners.get(inode)
        if owner is None:
            return None
        cursors = self._cursors[owner]
        if owner != name:
            self._save(owner, [cursor for cursor in cursors if cursor.inode != inode], result)
        return next(cursor for cursor in cursors if cursor.inode == inode)

    def _finish(
        self, name: str, cursors: list[_Cursor], result: ScanResult
    ) -> tuple[list[_Cursor], _Cursor | None]:
        """Reads on in files that have lost the name. Returns those still there, and the last that is not."""
        rotated, gone = [], None
        for cursor in cursors:
            try:
                with self._open_moved(name, cursor) as file:
                    behind = name in result.again
                    rotated.append(cursor if behind else self._advance(name, file, cursor, result))
            except OSError:
                self._moved.pop(cursor.inode, None)
                gone = cursor
        return rotated, gone

    def _open_moved(self, name: str, cursor: _Cursor) -> BinaryIO:
        log = Path(os.path.realpath(self._tree.path(name)))
        path = self._moved.get(cursor.inode)
        if path is None or not path.exists() or path.stat().st_ino != cursor.inode:
            with os.scandir(log.parent) as entries:
                path = next((Path(entry.path) for entry in entries if entry.inode() == cursor.inode), None)
        # An inode is soon used again. Where nothing was read that could be compared, the name must tell.
        if path is None or not (cursor.offset or path.name.startswith(log.stem)):
            raise FileNotFoundError
        file = self._access.open(str(path))
        if _mark(file, cursor.offset) != cursor.mark:
            file.close()
            raise FileNotFoundError
        self._moved[cursor.inode] = path
        return file

    def _advance(self, name: str, file: BinaryIO, cursor: _Cursor, result: ScanResult) -> _Cursor:
        if _mark(file, cursor.offset) != cursor.mark:
            cursor = _Cursor(cursor.inode)
        size = os.fstat(file.fileno()).st_size
        if size == cursor.offset or (encoding := _codec(file, self._encoding)) is None:
            return cursor
        for wanted in (_CHUNK, MAX_LINE_LENGTH + 4):
            data = os.pread(file.fileno(), wanted, cursor.offset)
            cut = cut_lines(data, cursor.skipping, encoding)
            if cut.used or len(data) < wanted:
                break
        if not cut.used:
            return cursor
        meta = self._meta(name, size, FileChange.MODIFIED)
        result.readings += line_readings(
            cut.lines, meta, self._services, meta["path"], encoding=self._encoding
        )
        result.size += cut.used
        offset = cursor.offset + cut.used
        if offset < size:
            result.again[name] = 0
        return _Cursor(cursor.inode, offset, _mark(file, offset), cut.skipping)

    def _save(self, name: str, cursors: list[_Cursor], result: ScanResult) -> None:
        if cursors == self._cursors.get(name, []):
            return
        for inode in {old.inode for old in self._cursors.pop(name, [])} - {new.inode for new in cursors}:
            del self._owners[inode]
            self._moved.pop(inode, None)
        if cursors:
            self._cursors[name] = cursors
            self._owners.update((cursor.inode, name) for cursor in cursors)
        result.state[_KEY + saved_name(name)] = [list(astuple(cursor)) for cursor in cursors] or None

    def _failure(self, name: str, error: OSError) -> Reading:
        meta = self._meta(name, None, FileChange.MODIFIED, cannot_read(error))
        return Reading(None, meta, meta["path"])


def _codec(file: BinaryIO, default: str | None) -> str | None:
    # A writer that keeps its place in a truncated file leaves NULs at the start.
    return encoding_of(os.pread(file.fileno(), 256, 0).lstrip(b"\0"), default)


def _mark(file: BinaryIO, offset: int) -> str:
    start = max(0, offset - _MARK_LENGTH)
    return (
        blake2b(os.pread(file.fileno(), offset - start, start), digest_size=8).hexdigest() if offset else ""
    )


def _end_of(file: BinaryIO, size: int) -> tuple[int, bytes]:
    start = max(0, size - _CHUNK) & ~1  # even, for UTF-16
    return start, os.pread(file.fileno(), size - start, start)


def _at_end(file: BinaryIO, inode: int, encoding: str | None) -> _Cursor:
    """After the last whole line."""
    start, data = _end_of(file, os.fstat(file.fileno()).st_size)
    newline = "\n".encode(_codec(file, encoding) or "utf-8")
    found = data.rfind(newline)
    offset = start + (found - found % len(newline) + len(newline) if found >= 0 else 0)
    return _Cursor(inode, offset, _mark(file, offset), skipping=found < 0 and start > 0)
