"""The one writer. All that changes between two commits goes to disk in one transaction.

The daemon's memory runs ahead of the disk, and nothing is answered or started until the disk has caught up.
When a commit fails, what the daemon did by itself is kept and written later; what a sender is
still waiting on is undone, so that the sender can be told to resend.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import anyio
import structlog

from reactor.store.database import Connection
from reactor.store.tables import Changes, Row, Table
from reactor_core.errors import StorageError

log = structlog.get_logger()
_RETRY_DELAY = 0.5


class Writer(Protocol):
    """All that deciding needs of the store."""

    def put(self, table: Table, key: Row, values: Row | None) -> None:
        """None deletes the row."""

    def touch(self) -> None:
        """Asks for a commit, so that the `before_commit` hooks run."""


@dataclass(slots=True)
class _Group:
    changes: Changes = field(default_factory=Changes)
    patient: list[asyncio.Future[None]] = field(default_factory=list)
    refusable: list[tuple[asyncio.Future[None], Callable[[], None]]] = field(default_factory=list)
    sequels: list[Callable[[], None]] = field(default_factory=list)


class Journal:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.problem: str | None = None
        """Why the disk cannot be written just now."""
        self.commits = 0
        self.before_commit: list[Callable[[], None]] = []
        self.after_commit: list[Callable[[], None]] = []
        self._open = _Group()
        self._writing: _Group | None = None
        self._wanted = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def put(self, table: Table, key: Row, values: Row | None) -> None:
        self._open.changes.set(table, key, values)
        self._wanted.set()

    def touch(self) -> None:
        self._wanted.set()

    def require_room(self) -> None:
        if self.problem:
            raise StorageError(self.problem)

    async def stored(self) -> None:
        """Waits until every change so far is on disk, however long that takes."""
        if group := self._open if self._wanted.is_set() else self._writing:
            group.patient.append(done := self._loop.create_future())
            await done

    def stored_or_undone(self, undo: Callable[[], None]) -> asyncio.Future[None]:
        """Like `stored`, but a failed commit calls `undo` and gives a `StorageError`."""
        self._open.refusable.append((done := self._loop.create_future(), undo))
        self._wanted.set()
        return done

    def when_stored(self, sequel: Callable[[], None]) -> None:
        self._open.sequels.append(sequel)
        self._wanted.set()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            group = self._writing = self._close_group()
            while not await self._commit(group):
                await anyio.sleep(_RETRY_DELAY)
                self._absorb_open(group)
            self._writing = None
            for done in (*group.patient, *(done for done, _ in group.refusable)):
                if not done.done():
                    done.set_result(None)
            for hook in (*self.after_commit, *group.sequels):
                hook()

    def _close_group(self) -> _Group:
        for hook in self.before_commit:
            hook()
        self._wanted.clear()
        group, self._open = self._open, _Group()
        return group

    def _absorb_open(self, group: _Group) -> None:
        later = self._close_group()
        group.changes.absorb(later.changes)
        group.patient += later.patient
        group.refusable += later.refusable
        group.sequels += later.sequels

    async def _commit(self, group: _Group) -> bool:
        try:
            if group.changes:
                await self.connection.call(group.changes.commit)
        except sqlite3.Error as error:
            self._refuse(group, error)
            return False
        self.commits += 1
        if self.problem:
            self.problem = None
            log.info("store.recovered")
        return True

    def _refuse(self, group: _Group, error: sqlite3.Error) -> None:
        if not self.problem:
            log.error("store.failed", error=str(error))
        self.problem = (
            f"the database cannot be written ({error}); free some disk space, and Reactor will go on"
        )
        refused = group.refusable + self._open.refusable
        group.refusable, self._open.refusable = [], []
        for done, undo in reversed(refused):
            undo()
            if not done.done():
                done.set_exception(StorageError(self.problem))
