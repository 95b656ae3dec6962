"""Reads a source's recorded events in batches of bounded size, on a connection of its own."""

import sqlite3
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

from reactor.store import database
from reactor.store.records import Flag, event_id
from reactor_core.errors import StorageError
from reactor_core.event import Reading
from reactor_core.parsing.json_text import undump

_MAX_BATCH_ROWS = 2000
_MAX_BATCH_BYTES = 4 * 1024 * 1024
_EVENTS_OF_FEED = (
    "SELECT id, time, entity, flags, meta, payload FROM events WHERE channel = ? AND instr(audience, ?)"
)
_RECURS, _BASELINE = Flag.RECURS.value, Flag.BASELINE.value


class ReplayedEvent(NamedTuple):
    """A reading with its time, as a backtest replays it."""

    time: float
    reading: Reading
    label: str
    """How a person finds the event again, such as its id."""


class EventReader:
    """Reads recorded events. It parses each payload only when it is used, so the caller can pause between."""

    def __init__(self, connection: database.Connection) -> None:
        self._connection = connection

    async def since_start(
        self, channel: str, audience: str, last: int
    ) -> AsyncIterator[Iterable[ReplayedEvent]]:
        """The events up to number `last`, oldest first."""
        sql, after = f"{_EVENTS_OF_FEED} AND id > ? AND id <= ? ORDER BY id", 0
        while rows := await self._read_batch(sql, channel, audience, after, last):
            after = rows[-1]["id"]
            yield map(_arrival, rows)

    async def before(self, channel: str, audience: str, number: int) -> Iterable[ReplayedEvent]:
        """One batch of the events just before this one, oldest first."""
        rows = await self._read_batch(
            f"{_EVENTS_OF_FEED} AND id < ? ORDER BY id DESC", channel, audience, number
        )
        return map(_arrival, reversed(rows))

    async def _read_batch(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        def read(db: sqlite3.Connection) -> list[sqlite3.Row]:
            rows, size = [], 0
            with closing(db.execute(f"{sql} LIMIT {_MAX_BATCH_ROWS}", parameters)) as cursor:
                for row in cursor:
                    rows.append(row)
                    if (size := size + len(row[-1])) > _MAX_BATCH_BYTES:
                        break
            return rows

        try:
            return await self._connection.call(read)
        except sqlite3.Error as error:
            raise StorageError(f"the database cannot be read: {error}") from error


def _arrival(row: sqlite3.Row) -> ReplayedEvent:
    number, time, entity, flags, meta, payload = row
    reading = Reading(undump(payload), undump(meta), entity, flags & _RECURS > 0, flags & _BASELINE > 0)
    return ReplayedEvent(time, reading, event_id(number))


@asynccontextmanager
async def open_event_reader(path: Path) -> AsyncIterator[EventReader]:
    async with database.connect(database.reader(path)) as connection:
        yield EventReader(connection)
