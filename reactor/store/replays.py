"""Reads a source's recorded events in lots of bounded size, on a connection that holds up no other reader."""

import sqlite3
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from pathlib import Path

from reactor.store import database
from reactor.store.records import EventRecord
from reactor_core.errors import StorageError

_LOT_ROWS = 2000
_LOT_SIZE = 4 * 1024 * 1024
_HEARD = "SELECT * FROM events WHERE channel = ? AND instr(audience, ?)"


class Replays:
    """A payload is parsed only when its record is taken, so that the caller can pause between them."""

    def __init__(self, connection: database.Connection) -> None:
        self._connection = connection

    async def since_start(
        self, channel: str, audience: str, last: int
    ) -> AsyncIterator[Iterable[EventRecord]]:
        """The events up to number `last`, oldest first."""
        sql, after = f"{_HEARD} AND id > ? AND id <= ? ORDER BY id", 0
        while rows := await self._lot(sql, channel, audience, after, last):
            after = rows[-1]["id"]
            yield map(EventRecord.of, rows)

    async def before(self, channel: str, audience: str, number: int) -> Iterable[EventRecord]:
        """One lot of the events that led up to this one, oldest first."""
        rows = await self._lot(f"{_HEARD} AND id < ? ORDER BY id DESC", channel, audience, number)
        return map(EventRecord.of, reversed(rows))

    async def _lot(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        def read(db: sqlite3.Connection) -> list[sqlite3.Row]:
            rows, size = [], 0
            with closing(db.execute(f"{sql} LIMIT {_LOT_ROWS}", parameters)) as cursor:
                for row in cursor:
                    rows.append(row)
                    if (size := size + len(row["payload"])) > _LOT_SIZE:
                        break
            return rows

        try:
            return await self._connection.call(read)
        except sqlite3.Error as error:
            raise StorageError(f"the database cannot be read: {error}") from error


@asynccontextmanager
async def open_replays(path: Path) -> AsyncIterator[Replays]:
    async with database.connect(database.reader(path)) as connection:
        yield Replays(connection)
