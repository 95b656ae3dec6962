"""Reads the new lines of logs. A cursor belongs to a file, not to its name, so it survives a rotation."""

import math
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.file_watch.access import FileAccess, is_absent, loaded_name, printable, saved_name
from sources.file_watch.cursors import Cursor, LogStatus, OpenLogs, begins_with, codec_of, end_of, read_lines
from sources.file_watch.rotation import Rotations
from sources.file_watch.tracker import FileChange, FileTracker, ScanResult, cannot_read
from sources.file_watch.tree import FileTree
from sources.lines import line_readings

_KEY = "log:"
_READ_UNTIL = "read_until"
_ROTATED_KEPT = 2
_ACTIVE_TIME = 86400.0
"""Of the logs in a folder, one that is this much older than the newest is taken to be finished."""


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
        super().__init__(tree, access, services, state)
        self._encoding = encoding
        self._cursors = {
            loaded_name(key[len(_KEY) :]): _loaded(value)
            for key, value in state.items()
            if key.startswith(_KEY)
        }
        """For each name, the files that were rotated away and may still be written to, then the present."""
        self._owners = {cursor.inode: name for name, cursors in self._cursors.items() for cursor in cursors}
        self._unchecked = set(self._cursors)
        """The names that have not been looked at since the start."""
        self._active_since = (
            max((each[-1].written for each in self._cursors.values()), default=0) - _ACTIVE_TIME
        )
        self._read_until: float | None = state.get(_READ_UNTIL)
        """While a single log is gone and has no cursor: the time after which a rotated file is new."""
        self._open = OpenLogs()
        self._behind: set[int] = set()
        """The files that have more lines than the last look took."""
        self._quiet_since: dict[int, float] = {}
        self._found_at: dict[int, int] = {}
        self._errors: dict[str, str] = {}

    def known(self) -> Collection[str]:
        return self._cursors

    def close(self) -> None:
        self._open.close_all()

    def sample(self, name: str) -> Reading:
        """The last whole line."""
        try:
            with self._access.open(self._tree.path(name)) as file:
                size, encoding = os.fstat(file.fileno()).st_size, codec_of(file, self._encoding) or "utf-8"
                lines = end_of(file, size)[1].decode(encoding, "replace").split("\n")[:-1]
        except OSError as error:
            return self.failure(name, cannot_read(error))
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
            self.absences.clear(name)
        except OSError as error:
            if is_absent(error, path):
                self._follow_missing(name, result)
            elif name in self._cursors:
                self.absences.hold(name, f"{printable(path)}: {cannot_read(error)}")
            elif self._errors.get(name) != cannot_read(error):
                self._errors[name] = cannot_read(error)
                failure = self.failure(name, cannot_read(error))
                result.readings.append(replace(failure, baseline=baseline and name != ""))

    def _follow(self, name: str, file: BinaryIO, result: ScanResult, baseline: bool) -> None:
        inode = os.fstat(file.fileno()).st_ino
        cursor = self._claim(inode, name, file, result)
        earlier = [each for each in self._cursors.get(name, []) if each.inode != inode]
        if cursor is None and earlier:
            earlier, cursor = self._after_rotation(name, earlier, file)
        elif cursor is None:
            earlier = self._unseen_while_gone(name, file, result)
        elif not cursor.offset and name in self._unchecked:  # Its inode may be a later log's.
            earlier = self._reopened(name, earlier)
            earlier += self._unseen(name, cursor, earlier, file)
        self._unchecked.discard(name)
        if cursor is None:
            cursor = Cursor.at_end(file, self._encoding) if baseline else Cursor.at_start(inode)
        rotated = self._finish(name, earlier, result, is_replaced=True)
        if len(rotated) < len(earlier) and not cursor.offset:
            cursor = Cursor.at_start(inode)  # What is archived by now is not this file.
        self._save(name, [*rotated, cursor], result)
        self._quiet_since.pop(inode, None)
        if self._behind.isdisjoint(each.inode for each in rotated):  # Their lines come first.
            advanced = self._advance(name, file, cursor, result)
            self._save(name, [*rotated, advanced], result)
            if advanced.status == LogStatus.LIVE:
                self._open.keep(inode, file, is_busy=advanced.offset != cursor.offset)
        else:
            self._open.keep(inode, file, is_busy=True)

    def _follow_missing(self, name: str, result: ScanResult) -> None:
        cursors = self._cursors.get(name) or self._unseen_while_gone(name, None, result)
        if not cursors or cursors[-1].status == LogStatus.ON_BRANCH:
            return
        if (waited := self.absences.missing_for(name)) < self.absences.grace:
            # It may come back, so only what is at hand is read, and nothing is given up.
            self._save(name, self._read_on(name, cursors, result), result)
            if waited > -math.inf:
                result.look_again(name, self.absences.grace - waited)
            return
        if self.absences.left_with_branch(name) and self._behind.isdisjoint(each.inode for each in cursors):
            kept = [replace(cursors[-1].detached(), status=LogStatus.ON_BRANCH)]
        else:
            cursors = self._with_unseen(name, self._reopened(name, cursors), None)
            self._unchecked.discard(name)
            kept = self._finish(name, cursors, result, is_replaced=False)
            if not kept and not name:
                latest = max(cursors[-1].written, self._rotations(name).last_written())
                self._read_until = result.state[_READ_UNTIL] = latest
        self._save(name, kept, result)
        if not kept or kept[-1].status == LogStatus.ON_BRANCH:
            self.absences.clear(name)

    def _cursor_of(self, inode: int) -> Cursor | None:
        cursors = self._cursors[self._owners[inode]] if inode in self._owners else []
        return next((cursor for cursor in cursors if cursor.inode == inode), None)

    def _claim(self, inode: int, name: str, file: BinaryIO, result: ScanResult) -> Cursor | None:
        """The file's cursor, taken from the name that it had before if it was renamed."""
        if (cursor := self._cursor_of(inode)) is None:
            return None
        owner = self._owners[inode]
        cursors = self._cursors[owner]
        if cursor.fits(file):
            if owner != name:
                self._save(owner, [each for each in cursors if each is not cursor], result)
            return replace(cursor, status=LogStatus.LIVE) if cursor.status == LogStatus.DONE else cursor
        # It was truncated, or its inode is a new file's. The old lines may be in a copy.
        was_read = self._open.get(inode) is not None and inode not in self._behind
        old = replace(cursor.detached(), status=LogStatus.DONE if was_read else cursor.status)
        self._save(owner, [old if each is cursor else each for each in cursors], result)
        if owner != name:
            result.look_again(owner, 0)
        return None

    def _after_rotation(
        self, name: str, earlier: list[Cursor], file: BinaryIO
    ) -> tuple[list[Cursor], Cursor | None]:
        """Another file has the name. Returns those to read before it, and its cursor if it has one."""
        *older, last = earlier = self._reopened(name, earlier)
        # An editor that saves a log puts a copy in its place, whose old lines are not news.
        if last.offset and last.fits(file):
            old, rotations = self._open.get(last.inode), self._rotations(name)
            if old is None or not (rotations.renamed(last) or last.inode < 0 or rotations.has_copy(old)):
                cursor = replace(last, inode=os.fstat(file.fileno()).st_ino, status=LogStatus.LIVE)
                return (older if old is None or begins_with(file, old) else earlier), cursor
        return self._with_unseen(name, earlier, file), None

    def _reopened(self, name: str, cursors: list[Cursor]) -> list[Cursor]:
        """Opens each file that has lost the name, or else its copy. One that stays closed is gone."""
        opened = []
        for cursor in cursors:
            if self._open.get(cursor.inode) is None and (found := self._rotations(name).find(cursor)):
                cursor, file = found
                with file:
                    self._open.require(cursor.inode, file)
            opened.append(cursor)
        return opened

    def _with_unseen(self, name: str, cursors: list[Cursor], present: BinaryIO | None) -> list[Cursor]:
        *older, last = cursors
        unseen = self._unseen(name, last, cursors, present)
        is_among_them = unseen and not last.offset and self._open.get(last.inode) is None
        return [*(older if is_among_them else cursors), *unseen]

    def _unseen(self, name: str, last: Cursor, seen: list[Cursor], present: BinaryIO | None) -> list[Cursor]:
        """Opens the files that had the name after `last`, and lost it before any look."""
        files = [file for file in (present, *(self._open.get(each.inode) for each in seen)) if file]
        cursors = []
        for cursor, file in self._rotations(name).later(last, self._open.get(last.inode), present, files):
            with file:
                if owned := self._cursor_of(cursor.inode):
                    if owned.fits(file):
                        continue
                    cursor = cursor.detached()  # It has got the inode of a file that was packed.
                self._open.require(cursor.inode, file)
                cursors.append(cursor)
        return cursors

    def _unseen_while_gone(self, name: str, present: BinaryIO | None, result: ScanResult) -> list[Cursor]:
        if name or self._read_until is None:
            return []
        unseen = self._unseen(name, Cursor(0, written=self._read_until).detached(), [], present)
        if unseen or present:
            self._read_until = result.state[_READ_UNTIL] = None
        return unseen

    def _read_on(self, name: str, cursors: list[Cursor], result: ScanResult) -> list[Cursor]:
        """Takes the next lines of the open files that have lost the name, the oldest file first."""
        advanced, is_behind = [], False
        for cursor in cursors:
            if not is_behind and (file := self._open.get(cursor.inode)):
                before = cursor.offset
                self._open.require(cursor.inode, file)
                try:
                    cursor = self._advance(name, file, cursor, result)
                except OSError:  # as when its disk was pulled out
                    self._open.close(cursor.inode)
                    self._behind.discard(cursor.inode)
                if cursor.offset != before or cursor.inode not in self._quiet_since:
                    self._quiet_since[cursor.inode] = time.monotonic()
                is_behind = cursor.inode in self._behind
            advanced.append(cursor)
        return advanced

    def _finish(
        self, name: str, cursors: list[Cursor], result: ScanResult, *, is_replaced: bool
    ) -> list[Cursor]:
        """Reads on in files that have lost the name, and returns those that may still have more."""
        if not cursors:
            return []
        kept = []
        cursors = self._read_on(name, self._reopened(name, cursors), result)
        for index, cursor in enumerate(cursors):
            if (file := self._open.get(cursor.inode)) is None:
                is_active = is_replaced or not name or cursor.written >= self._active_since
                if cursor.status == LogStatus.LIVE and is_active:
                    result.losses.append(_loss(self._tree.path(name)))
            elif cursor.inode in self._behind or cursor.inode not in self._quiet_since:
                kept.append(cursor)
            elif (left := self._quiet_since[cursor.inode] + self.absences.grace - time.monotonic()) > 0:
                kept.append(replace(cursor, status=LogStatus.DONE))  # Its writer may not have moved on yet.
                result.look_again(name, left)
            else:
                cursor = self._advance(name, file, cursor, result, to_end=True)
                is_recent = index >= len(cursors) - _ROTATED_KEPT
                if cursor.inode in self._behind or (is_recent and self._is_beside(name, cursor, file)):
                    kept.append(replace(cursor, status=LogStatus.DONE))
                    self._open.close_if_short(cursor.inode)
        for gone in {each.inode for each in cursors} - {each.inode for each in kept}:
            self._release(gone)
        return kept

    def _is_beside(self, name: str, cursor: Cursor, file: BinaryIO) -> bool:
        """Whether a rotated file is still in the log's folder. Its `ctime` spares most searches."""
        changed = os.fstat(file.fileno()).st_ctime_ns
        if self._found_at.get(cursor.inode) != changed and not self._rotations(name).renamed(cursor):
            return False
        self._found_at[cursor.inode] = changed
        return True

    def _advance(
        self, name: str, file: BinaryIO, cursor: Cursor, result: ScanResult, *, to_end: bool = False
    ) -> Cursor:
        lines, advanced, size = read_lines(file, cursor, self._encoding, to_end=to_end)
        self._behind.discard(cursor.inode)
        if advanced.offset != cursor.offset:
            meta = self._meta(name, size, FileChange.MODIFIED)
            result.readings += line_readings(
                lines, meta, self._services, meta["path"], encoding=self._encoding
            )
            result.size += advanced.offset - cursor.offset
            if advanced.offset < size:
                self._behind.add(cursor.inode)
                result.look_again(name, 0)
        return advanced

    def _rotations(self, name: str) -> Rotations:
        log, is_watched = os.path.realpath(self._tree.path(name)), partial(self._tree.covers_sibling, name)
        return Rotations(Path(log), self._access, self._services.home, is_watched)

    def _save(self, name: str, cursors: list[Cursor], result: ScanResult) -> None:
        if cursors == self._cursors.get(name, []):
            return
        for inode in {old.inode for old in self._cursors.pop(name, [])} - {new.inode for new in cursors}:
            del self._owners[inode]
            self._release(inode)
        if cursors:
            self._cursors[name] = cursors
            self._owners.update((cursor.inode, name) for cursor in cursors)
        result.state[_KEY + saved_name(name)] = [list(astuple(cursor)) for cursor in cursors] or None

    def _release(self, inode: int) -> None:
        self._open.close(inode)
        self._behind.discard(inode)
        self._quiet_since.pop(inode, None)
        self._found_at.pop(inode, None)


def _loaded(saved: list[list[Json]]) -> list[Cursor]:
    """Release 0.1.0 stored no status, and had read all but the last file to their ends."""
    *rotated, last = (Cursor(*fields) for fields in saved)
    return [*(each if each.written else replace(each, status=LogStatus.DONE) for each in rotated), last]


def _loss(path: str) -> str:
    return (
        f"The log {printable(path)} was removed or emptied while it was not being read. "
        "No copy is left, so any lines that it got after the last read are lost."
    )
