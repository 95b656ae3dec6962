"""Clears the mark of runs that wait for a retry."""

import sqlite3

from reactor.store.database import Connection
from reactor_core.errors import StorageError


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
