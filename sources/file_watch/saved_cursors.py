"""The cursors of one source, and their form in its saved state."""

from collections.abc import Mapping
from dataclasses import astuple, replace

from reactor_core.event import Json
from sources.file_watch.access import loaded_name, saved_name
from sources.file_watch.cursors import Cursor, Fingerprint, LogStatus
from sources.file_watch.tracker import ScanResult

_KEY = "log:"
_READ_UNTIL = "read_until"
_READ_AFTER = "read_after"


class SavedCursors:
    """Finds cursors by name and by inode. Each change also goes into the result that will be stored."""

    def __init__(self, state: Mapping[str, Json]) -> None:
        self.by_name = {
            loaded_name(key.removeprefix(_KEY)): _loaded(value)
            for key, value in state.items()
            if key.startswith(_KEY)
        }
        """The files that were rotated away and may still have more lines, then the present one."""
        self.owners = {cursor.inode: name for name, cursors in self.by_name.items() for cursor in cursors}
        self.gone: Cursor | None = None
        """While a single log is gone and has no cursor: where the search for rotated ones begins."""
        if (written := state.get(_READ_UNTIL)) is not None:
            after = state.get(_READ_AFTER)
            self.gone = Cursor(0, written=written, after=after and Fingerprint(*after))

    def of_name(self, name: str) -> list[Cursor]:
        return self.by_name.get(name, [])

    def of_inode(self, inode: int) -> Cursor | None:
        cursors = self.by_name[self.owners[inode]] if inode in self.owners else []
        return next((cursor for cursor in cursors if cursor.inode == inode), None)

    def put(self, name: str, cursors: list[Cursor], result: ScanResult) -> set[int]:
        """Returns the inodes that the name no longer has."""
        if cursors == self.of_name(name):
            return set()
        dropped = {old.inode for old in self.by_name.pop(name, [])} - {new.inode for new in cursors}
        for inode in dropped:
            del self.owners[inode]
        if cursors:
            self.by_name[name] = cursors
            self.owners.update((cursor.inode, name) for cursor in cursors)
        result.state[_KEY + saved_name(name)] = [list(astuple(cursor)) for cursor in cursors] or None
        return dropped

    def put_gone(self, cursor: Cursor | None, result: ScanResult) -> None:
        if cursor != self.gone:
            self.gone = cursor
            result.state[_READ_UNTIL] = cursor and cursor.written
            result.state[_READ_AFTER] = list(astuple(cursor.after)) if cursor and cursor.after else None


def _loaded(saved: list[list[Json]]) -> list[Cursor]:
    """Release 0.1.0 stored no status, and had read all but the last file to their ends."""
    *rotated, last = map(Cursor.from_stored, saved)
    return [*(each if each.written else replace(each, status=LogStatus.DONE) for each in rotated), last]
