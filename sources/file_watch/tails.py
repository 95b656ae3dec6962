"""Reads the new lines of logs. A cursor belongs to a file, not to its name, so it survives a rotation."""

import math
import os
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from reactor_core.event import Json, Reading
from reactor_core.services import Services
from sources.file_watch.access import FileAccess, is_absent, printable
from sources.file_watch.cursors import (
    Cursor,
    Fingerprint,
    LogStatus,
    begins_with,
    codec_of,
    end_of,
)
from sources.file_watch.log_folder import COARSEST_FILE_TIME, FolderChanged, is_settled
from sources.file_watch.log_reader import LogReader
from sources.file_watch.rotation import Rotations
from sources.file_watch.saved_cursors import SavedCursors
from sources.file_watch.tracker import FileChange, FileTracker, ScanResult, cannot_read
from sources.file_watch.tree import FileTree
from sources.lines import line_readings

_ROTATED_KEPT = 2
_SEARCH_DELAY = 0.02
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
        self._cursors = SavedCursors(state)
        self._empty: dict[int, int] = {}
        """The `ctime` of each empty log at the last search. While that lasts, it has not been rotated."""
        newest = max((each[-1].written for each in self._cursors.by_name.values()), default=0)
        self._active_since = newest - _ACTIVE_TIME
        self._reader = LogReader(encoding, self._readings)
        self._open = self._reader.open
        self._found_at: dict[int, int] = {}
        """The `ctime` of each rotated file when it was last found in the log's folder."""
        self._errors: dict[str, str] = {}

    def known(self) -> Collection[str]:
        return self._cursors.by_name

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
        return next(iter(self._readings(name, [last], size)), Reading("", meta, meta["path"]))

    def look(self, name: str, result: ScanResult, *, baseline: bool) -> None:
        try:
            self._look(name, result, baseline)
        except FolderChanged:  # Each step before it has been saved whole.
            result.look_again(name, _SEARCH_DELAY)

    def _look(self, name: str, result: ScanResult, baseline: bool) -> None:
        path = self._tree.path(name)
        try:
            with self._access.open(path) as file:
                self._follow(name, file, result, baseline)
            self._errors.pop(name, None)
            self.absences.clear(name)
        except OSError as error:
            if is_absent(error, path):
                self._errors.pop(name, None)
                self._follow_missing(name, result, baseline)
            elif name in self._cursors.by_name:
                self.absences.hold(name, f"{printable(path)}: {cannot_read(error)}")
            elif self._errors.get(name) != cannot_read(error):
                self._errors[name] = cannot_read(error)
                failure = self.failure(name, cannot_read(error))
                result.readings.append(replace(failure, baseline=baseline and name != ""))

    def _follow(self, name: str, file: BinaryIO, result: ScanResult, baseline: bool) -> None:
        inode = os.fstat(file.fileno()).st_ino
        cursor = self._claim(inode, name, file, result)
        self._reopen(name, result, but=inode)
        earlier = [each for each in self._cursors.of_name(name) if each.inode != inode]
        last = earlier[-1] if earlier else None if name else self._cursors.gone
        if cursor is None and last:
            earlier, cursor = self._after_rotation(name, earlier, last, file, result)
        elif cursor is None:
            cursor = self._first_cursor(name, file, baseline)
        elif cursor.is_blank:
            earlier, cursor = self._after_search(name, earlier, cursor, file, result)
        self._save(name, [*earlier, cursor], result)
        rotated = self._finish(name, earlier, result, is_replaced=True)
        self._save(name, [*rotated, cursor], result)  # The next read may fail.
        self._reader.quiet_since.pop(inode, None)
        is_waiting = self._reader.is_behind(rotated)  # Their lines come first.
        # A log that was empty at the search may have been filled and truncated since.
        advanced = (
            cursor if is_waiting or cursor.is_blank else self._reader.advance(name, file, cursor, result)
        )
        self._save(name, [*rotated, advanced], result)
        if advanced.status == LogStatus.LIVE:
            self._open.keep(inode, file, is_busy=is_waiting or advanced.offset != cursor.offset)

    def _follow_missing(self, name: str, result: ScanResult, baseline: bool) -> None:
        if name not in self._cursors.by_name:
            if name:
                return
            if self._cursors.gone:
                if not self.absences.out_of_reach(name):
                    self._save(name, self._search(name, [], self._cursors.gone, None, result)[0], result)
            elif baseline:
                since = time.time() - COARSEST_FILE_TIME
                self._cursors.put_gone(Cursor(0, written=since, after=self._newest(name)), result)
        cursors = self._cursors.of_name(name)
        if not cursors or cursors[-1].status == LogStatus.ON_BRANCH:
            return
        if (waited := self.absences.missing_for(name)) < self.absences.grace:
            # It may come back, so only what is at hand is read, and nothing is given up.
            is_held = waited == -math.inf
            # A log that was empty may have been filled and truncated since, which only a search can tell.
            unsure = cursors[-1:] if is_held and cursors[-1].is_blank else []
            at_hand = self._reader.advance_rotated(name, cursors[: len(cursors) - len(unsure)], result)
            self._save(name, [*at_hand, *unsure], result)
            if not is_held:
                result.look_again(name, self.absences.grace - waited)
            return
        if self.absences.out_of_reach(name):
            # The folder went after the log. It may come back with a rotated copy, so the cursors stay.
            self._save(name, self._reader.finish_and_close(name, cursors, result), result)
            return
        if self.absences.left_with_branch(name) and not self._reader.is_behind(cursors):
            kept = [replace(cursors[-1].detached(), status=LogStatus.ON_BRANCH)]
        else:
            self._reopen(name, result)
            last = self._cursors.of_name(name)[-1]
            cursors, newest = self._search(name, self._cursors.of_name(name), last, None, result)
            self._save(name, cursors, result)
            if kept := self._finish(name, cursors, result, is_replaced=False):
                kept[-1] = replace(kept[-1], after=newest)
            elif not name:
                self._cursors.put_gone(replace(last, after=newest), result)
        self._save(name, kept, result)
        if not kept or kept[-1].status == LogStatus.ON_BRANCH:
            self.absences.clear(name)

    def _claim(self, inode: int, name: str, file: BinaryIO, result: ScanResult) -> Cursor | None:
        """The file's cursor, taken from the name that it had before if it was renamed."""
        if (cursor := self._cursors.of_inode(inode)) is None:
            return None
        owner = self._cursors.owners[inode]
        cursors = self._cursors.of_name(owner)
        # A blank cursor has no place to pass on, and its own name needs it for the search.
        if (owner == name and cursor is cursors[-1]) if cursor.is_blank else cursor.fits(file):
            if owner != name:
                self._save(owner, [each for each in cursors if each is not cursor], result)
                self._save(name, [*self._cursors.of_name(name), cursor], result)
            return replace(cursor, status=LogStatus.LIVE) if cursor.status == LogStatus.DONE else cursor
        # It was truncated, or its inode is a new file's. The old lines may be in a copy.
        was_read = self._open.get(inode) is not None and inode not in self._reader.behind and not cursor.head
        old = replace(cursor.detached(), status=LogStatus.DONE if was_read else cursor.status)
        self._save(owner, [old if each is cursor else each for each in cursors], result)
        if owner != name:
            result.look_again(owner, 0)
        return None

    def _first_cursor(self, name: str, file: BinaryIO, baseline: bool) -> Cursor:
        status = os.fstat(file.fileno())
        start = Cursor(status.st_ino, written=status.st_mtime)
        cursor = (Cursor.at_end(file, self._encoding) if baseline else start).begun(file)
        return replace(cursor, after=self._newest(name)) if cursor.is_blank else cursor

    def _newest(self, name: str) -> Fingerprint | None:
        """It never raises, since the look that takes a baseline is not made again."""
        try:
            return self._rotations(name).newest()
        except OSError:
            return None

    def _after_rotation(
        self, name: str, earlier: list[Cursor], last: Cursor, file: BinaryIO, result: ScanResult
    ) -> tuple[list[Cursor], Cursor]:
        """Another file has the name. Returns those to read before it, and its cursor."""
        inode = os.fstat(file.fileno()).st_ino
        # An editor that saves a log puts a copy in its place, whose old lines are not news.
        if earlier and last.offset and last.fits(file):
            old = self._open.get(last.inode)
            if old is None or not (last.inode < 0 or self._rotations(name).has_kept(last, old)):
                cursor = replace(last, inode=inode, status=LogStatus.LIVE)
                return (earlier[:-1] if old is None or begins_with(file, old) else earlier), cursor
        cursor = Cursor(inode, written=last.written, after=last.after)
        return self._after_search(name, earlier, cursor, file, result)

    def _after_search(
        self, name: str, earlier: list[Cursor], cursor: Cursor, file: BinaryIO, result: ScanResult
    ) -> tuple[list[Cursor], Cursor]:
        """For a blank cursor: adds the logs that were rotated before its file got the text that it has."""
        status = os.fstat(file.fileno())
        if self._empty.get(cursor.inode) == status.st_ctime_ns:
            return earlier, cursor
        begun = cursor.begun(file)
        earlier, newest = self._search(name, earlier, replace(cursor, head=begun.head), file, result)
        if begun.is_blank and is_settled(status):
            self._empty[cursor.inode] = status.st_ctime_ns
        return earlier, replace(begun, written=status.st_mtime, after=newest)

    def _search(
        self, name: str, cursors: list[Cursor], start: Cursor, present: BinaryIO | None, result: ScanResult
    ) -> tuple[list[Cursor], Fingerprint]:
        """Adds the logs that had the name and lost it before any look. Also gives the new `after`."""
        seen = [file for each in cursors if (file := self._open.get(each.inode))]
        unseen = self._rotations(name).unseen(start, seen, present)
        result.losses += (_unreadable(str(path)) for path in unseen.unreadable)
        if unseen.exist:  # A log that was empty and is gone is one of them.
            cursors = [each for each in cursors if not each.is_blank or self._open.get(each.inode)]
        for cursor, file in unseen.files:
            with file:
                if owned := self._cursors.of_inode(cursor.inode):
                    if self._open.get(owned.inode) or (not owned.is_blank and owned.fits(file)):
                        continue
                    cursor = cursor.detached()  # It has got the inode of a file that was packed.
                self._open.require(cursor.inode, file)
                cursors = [*cursors, replace(cursor, after=unseen.newest)]
        if self._cursors.gone and not name:
            self._cursors.put_gone(
                None if cursors or present else replace(start, after=unseen.newest), result
            )
        return cursors, unseen.newest

    def _reopen(self, name: str, result: ScanResult, *, but: int = 0) -> None:
        """Opens each file that has lost the name, or else its copy. One that stays closed is gone."""
        for cursor in self._cursors.of_name(name):
            is_closed = cursor.inode != but and self._open.get(cursor.inode) is None
            if is_closed and (found := self._rotations(name).find(cursor)):
                moved, file = found
                self._save(
                    name, [moved if each is cursor else each for each in self._cursors.of_name(name)], result
                )
                with file:
                    self._open.require(moved.inode, file)

    def _finish(
        self, name: str, cursors: list[Cursor], result: ScanResult, *, is_replaced: bool
    ) -> list[Cursor]:
        """Reads on in files that have lost the name, and returns those that may still have more."""
        if not cursors:
            return []
        kept = []
        cursors = self._reader.advance_rotated(name, cursors, result)
        for index, cursor in enumerate(cursors):
            if (file := self._open.get(cursor.inode)) is None:
                is_active = is_replaced or not name or cursor.written >= self._active_since
                if cursor.status == LogStatus.LIVE and is_active:
                    result.losses.append(_loss(self._tree.path(name)))
            elif cursor.inode in self._reader.behind or cursor.inode not in self._reader.quiet_since:
                kept.append(cursor)
            elif (
                left := self._reader.quiet_since[cursor.inode] + self.absences.grace - time.monotonic()
            ) > 0:
                kept.append(replace(cursor, status=LogStatus.DONE))  # Its writer may not have moved on yet.
                result.look_again(name, left)
            else:
                cursor = self._reader.advance(name, file, cursor, result, to_end=True)
                is_recent = index >= len(cursors) - _ROTATED_KEPT
                if cursor.inode in self._reader.behind or (is_recent and self._is_beside(name, cursor, file)):
                    kept.append(replace(cursor, status=LogStatus.DONE))
                    self._open.close_if_short(cursor.inode)
        for gone in {each.inode for each in cursors} - {each.inode for each in kept}:
            self._release(gone)
        return kept

    def _is_beside(self, name: str, cursor: Cursor, file: BinaryIO) -> bool:
        """Whether a rotated file is still in the log's folder. Its `ctime` spares most searches."""
        changed = os.fstat(file.fileno()).st_ctime_ns
        try:
            if self._found_at.get(cursor.inode) != changed and not self._rotations(name).is_renamed(cursor):
                return False
        except OSError:
            return True
        self._found_at[cursor.inode] = changed
        return True

    def _readings(self, name: str, lines: list[str | None], size: int) -> list[Reading]:
        meta = self._meta(name, size, FileChange.MODIFIED)
        return line_readings(lines, meta, self._services, meta["path"], encoding=self._encoding)

    def _rotations(self, name: str) -> Rotations:
        log, is_watched = os.path.realpath(self._tree.path(name)), partial(self._tree.covers_sibling, name)
        return Rotations(Path(log), self._access, self._services.home, is_watched)

    def _save(self, name: str, cursors: list[Cursor], result: ScanResult) -> None:
        for inode in self._cursors.put(name, cursors, result):
            self._release(inode)

    def _release(self, inode: int) -> None:
        self._reader.release(inode)
        self._found_at.pop(inode, None)
        self._empty.pop(inode, None)


def _unreadable(path: str) -> str:
    return f"The rotated log {printable(path)} cannot be read or unpacked, so its lines were left out."


def _loss(path: str) -> str:
    return (
        f"The log {printable(path)} was removed or emptied while it was not being read. "
        "No copy is left, so any lines that it got after the last read are lost."
    )
