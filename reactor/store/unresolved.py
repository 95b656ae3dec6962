"""The runs that wait for a retry: what pruning must know of them, and how their wait is ended."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from reactor.store.database import Connection
from reactor.store.tables import IN_JSON_LIST
from reactor_core.errors import StorageError

_UNRESOLVED = "runs INDEXED BY runs_unresolved_by_events"
_STATE = "CAST(state AS TEXT)"
_TRACE_SIZE = 1000  # A guess, in bytes, for a run's trace and index entries.
_SIZE = f"ifnull(json_extract({_STATE}, '$.size'), 0) + length(state) + length(message) + {_TRACE_SIZE}"


class UnresolvedRun(NamedTuple):
    """A run that waits for a retry. `size` is about the bytes that it takes, with its events."""

    number: int
    rule: str
    created: float
    size: int
    events: list[int]


def count_unresolved(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM runs WHERE unresolved").fetchone()[0])


def unresolved_size(db: sqlite3.Connection) -> float:
    return float(db.execute(f"SELECT total({_SIZE}) FROM {_UNRESOLVED} WHERE unresolved").fetchone()[0])


def needed_events(db: sqlite3.Connection, first: int, last: int) -> set[int]:
    """At least those events from `first` to `last` that a retry would need."""
    sql = (
        f"SELECT value FROM {_UNRESOLVED}, json_each({_STATE}, '$.events') "
        f"WHERE unresolved AND event >= ? AND json_extract({_STATE}, '$.events[0]') <= ?"
    )
    return {row[0] for row in db.execute(sql, (first, last))}


def oldest_unresolved(db: sqlite3.Connection, limit: int) -> list[UnresolvedRun]:
    columns = f"id, rule, created, {_SIZE}, json_extract({_STATE}, '$.events')"
    rows = db.execute(
        f"SELECT {columns} FROM {_UNRESOLVED} WHERE unresolved ORDER BY event LIMIT ?", (limit,)
    )
    return [UnresolvedRun(row[0], row[1], row[2], row[3], json.loads(row[4] or "[]")) for row in rows]


def mark_resolved(db: sqlite3.Connection, runs: Iterable[UnresolvedRun]) -> None:
    numbers = json.dumps([run.number for run in runs])
    db.execute(f"UPDATE runs SET unresolved = 0 WHERE id {IN_JSON_LIST}", (numbers,))


async def dismiss_runs(connection: Connection, *, rule: str | None, run: int | None) -> int:
    """Returns how many were dismissed. The runs have ended, so the journal holds no newer row of them."""
    narrowed = {column: value for column, value in (("rule", rule), ("id", run)) if value is not None}
    index = "" if run else "INDEXED BY runs_unresolved"
    sql = f"UPDATE runs {index} SET unresolved = 0 WHERE unresolved" + "".join(
        f" AND {c} = ?" for c in narrowed
    )
    try:
        return await connection.call(lambda db: db.execute(sql, list(narrowed.values())).rowcount)
    except sqlite3.Error as error:
        raise StorageError(f"the database cannot be written: {error}") from error
