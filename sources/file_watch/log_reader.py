"""Takes the next lines from the open files of logs. All of it blocks."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from reactor_core.event import Reading
from sources.file_watch.cursors import Cursor, LogStatus, OpenLogs, read_lines
from sources.file_watch.tracker import ScanResult

MakeReadings = Callable[[str, list[str | None], int], list[Reading]]
"""It is given the log's name, the lines, and the file's size."""


class LogReader:
    """Reads a batch of lines at a time, and keeps track of the files by their cursor's `inode`."""

    def __init__(self, encoding: str | None, make_readings: MakeReadings) -> None:
        self.open = OpenLogs()
        self.behind: set[int] = set()
        """The files that have more lines than the last look took."""
        self.quiet_since: dict[int, float] = {}
        """For the files that have lost their names, when each last had a new line."""
        self._encoding = encoding
        self._make_readings = make_readings

    def is_behind(self, cursors: list[Cursor]) -> bool:
        return any(cursor.inode in self.behind for cursor in cursors)

    def advance(
        self, name: str, file: BinaryIO, cursor: Cursor, result: ScanResult, *, to_end: bool = False
    ) -> Cursor:
        lines, advanced, size = read_lines(file, cursor, self._encoding, to_end=to_end)
        self.behind.discard(cursor.inode)
        if advanced.offset != cursor.offset:
            result.readings += self._make_readings(name, lines, size)
            result.size += advanced.offset - cursor.offset
            if advanced.offset < size:
                self.behind.add(cursor.inode)
                result.look_again(name, 0)
        return advanced

    def advance_rotated(self, name: str, cursors: list[Cursor], result: ScanResult) -> list[Cursor]:
        """For files that have lost the name. Each waits until the one before it has been read."""
        advanced, is_waiting = [], False
        for cursor in cursors:
            if file := self.open.get(cursor.inode):
                self.open.require(cursor.inode, file)
                before = cursor.offset
                try:
                    if (cursor := cursor.begun(file)).is_blank:
                        cursor = replace(cursor, status=LogStatus.DONE)
                    elif not is_waiting:
                        cursor = self.advance(name, file, cursor, result)
                except OSError:  # as when its disk was pulled out
                    self.open.close(cursor.inode)
                    self.behind.discard(cursor.inode)
                if not is_waiting and (cursor.offset != before or cursor.inode not in self.quiet_since):
                    self.quiet_since[cursor.inode] = time.monotonic()
                is_waiting |= cursor.inode in self.behind
            advanced.append(cursor)
        return advanced

    def finish_and_close(self, name: str, cursors: list[Cursor], result: ScanResult) -> list[Cursor]:
        """Reads the open files to their ends, and closes them. A long file takes several calls."""
        cursors = self.advance_rotated(name, cursors, result)
        for index, cursor in enumerate(cursors):
            if not self.is_behind(cursors) and (file := self.open.get(cursor.inode)):
                last = self.advance(name, file, cursor, result, to_end=True)
                cursors[index] = replace(last, status=LogStatus.DONE)
                self.release(cursor.inode)
        return cursors

    def release(self, inode: int) -> None:
        self.open.close(inode)
        self.behind.discard(inode)
        self.quiet_since.pop(inode, None)
