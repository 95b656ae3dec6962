"""The only writer of the database. All changes between two commits go to disk in one transaction.

The daemon's memory is ahead of the disk, and nothing is answered or started until the disk has caught up.
When a commit fails, the daemon's own changes are kept and written later. A change that a sender
still waits for is undone, so that the sender can be told to send it again.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import anyio
import structlog

from reactor.store.database import Connection, Damaged
from reactor.store.tables import Row, Table, WriteBatch
from reactor_core.errors import StorageError

log = structlog.get_logger()
_RETRY_DELAY = 0.5


class Writer(Protocol):
    """The part of the journal that the engine writes through. A simulation has one that stores nothing."""

    def put(self, table: Table, key: Row, values: Row | None) -> None:
        """Writes a row in the next commit. With None as its values, the row is deleted."""

    def request_commit(self) -> None:
        """Asks for a commit, so that the `before_commit` hooks run."""


@dataclass(slots=True)
class _CommitGroup:
    """The rows of one commit, and everything that waits for that commit."""

    batch: WriteBatch = field(default_factory=WriteBatch)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)
    undoable: list[tuple[asyncio.Future[None], Callable[[], None]]] = field(default_factory=list)
    callbacks: list[Callable[[], None]] = field(default_factory=list)


class Journal:
    """Collects rows, and commits them in groups. It retries a failed commit until it succeeds."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.problem: str | None = None
        """Why the disk cannot be written just now."""
        self.damaged = False
        """A commit has met damage. Later ones may miss it, so their success is no recovery."""
        self.commits = 0
        self.before_commit: list[Callable[[], None]] = []
        self.after_commit: list[Callable[[], None]] = []
        self._open = _CommitGroup()
        self._writing: _CommitGroup | None = None
        self._commit_needed = asyncio.Event()
        self.request_commit = self._commit_needed.set
        self._loop = asyncio.get_running_loop()

    def put(self, table: Table, key: Row, values: Row | None) -> None:
        self._open.batch.set(table, key, values)
        self._commit_needed.set()

    def rename_runs(self, old: str, new: str) -> None:
        """Moves a rule's history to another name in the next commit."""
        self._open.batch.rename_runs(old, new)
        self._commit_needed.set()

    def require_writable(self) -> None:
        """Raises `StorageError` while the disk cannot be written."""
        if self.problem:
            raise StorageError(self.problem)

    async def stored(self) -> None:
        """Waits until every change so far is on disk, however long that takes."""
        if group := self._open if self._commit_needed.is_set() else self._writing:
            group.waiters.append(done := self._loop.create_future())
            await done

    def stored_or_undone(self, undo: Callable[[], None]) -> asyncio.Future[None]:
        """Like `stored`, but a failed commit calls `undo` and gives a `StorageError`."""
        self._open.undoable.append((done := self._loop.create_future(), undo))
        self._commit_needed.set()
        return done

    def when_stored(self, callback: Callable[[], None]) -> None:
        self._open.callbacks.append(callback)
        self._commit_needed.set()

    async def run(self) -> None:
        while True:
            await self._commit_needed.wait()
            group = self._writing = self._close_group()
            while not await self._commit(group):
                await anyio.sleep(_RETRY_DELAY)
                self._merge_open_group(group)
            self._writing = None
            for done in (*group.waiters, *(done for done, _ in group.undoable)):
                if not done.done():
                    done.set_result(None)
            for hook in (*self.after_commit, *group.callbacks):
                hook()

    def _close_group(self) -> _CommitGroup:
        for hook in self.before_commit:
            hook()
        self._commit_needed.clear()
        group, self._open = self._open, _CommitGroup()
        return group

    def _merge_open_group(self, group: _CommitGroup) -> None:
        later = self._close_group()
        group.batch.merge(later.batch)
        group.waiters += later.waiters
        group.undoable += later.undoable
        group.callbacks += later.callbacks

    async def _commit(self, group: _CommitGroup) -> bool:
        try:
            if self.problem and not self.damaged:
                await self.connection.call(_write_one_page)
            if group.batch:
                await self.connection.call(group.batch.commit)
        except sqlite3.Error as error:
            self._fail_commit(group, error)
            return False
        self.commits += 1
        if self.problem:
            self.problem = None
            if not self.damaged:
                log.info("store.recovered")
        return True

    def _fail_commit(self, group: _CommitGroup, error: sqlite3.Error) -> None:
        if not self.problem:
            log.error("store.failed", error=str(error))
        if isinstance(error, Damaged):
            self.damaged, self.problem = True, f"the database cannot be written, as {error}"
        else:
            advice = "free some disk space or mend the disk, and Reactor will go on"
            self.problem = f"the database cannot be written ({error}); {advice}"
        undone = group.undoable + self._open.undoable
        group.undoable, self._open.undoable = [], []
        for done, undo in reversed(undone):
            undo()
            if not done.done():
                done.set_exception(StorageError(self.problem))


def _write_one_page(db: sqlite3.Connection) -> None:
    """Proves that the disk works. What is left of a commit after an undo may write nothing."""
    db.execute(f"PRAGMA user_version = {db.execute('PRAGMA user_version').fetchone()[0]}")
