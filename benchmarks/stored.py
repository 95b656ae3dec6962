"""Looks into the daemon's database from outside, so that only what is committed counts."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from reactor.store.tables import TRACE_SHIFT


class Stored:
    def __init__(self, database: Path) -> None:
        self._database = database

    def _rows(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(f"{self._database.as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute(sql).fetchall()

    def events(self) -> int:
        return int(self._rows("SELECT count(*) FROM events")[0][0])

    def payloads(self, after: int) -> list[tuple[int, bytes]]:
        """The number and the payload of each event after that one."""
        return self._rows(f"SELECT id, payload FROM events WHERE id > {after} ORDER BY id")

    def ended(self) -> int:
        """From the running totals, which are cheap enough to ask for during a measurement."""
        return int(self._rows("SELECT total(runs) FROM tallies")[0][0])

    def statuses(self) -> dict[str, int]:
        return dict(self._rows("SELECT status, count(*) FROM runs GROUP BY status"))

    def repeat_history(self, copies: int) -> None:
        """Makes it that many times as long, which real runs take minutes to do. Stop the daemon first."""
        with closing(sqlite3.connect(self._database)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            events, runs, traces = (
                connection.execute(f"SELECT max(id) FROM {table}").fetchone()[0]
                for table in ("events", "runs", "traces")
            )
            for table, newest, shifts in (
                ("events", events, {"id": events}),
                ("runs", runs, {"id": runs, "event": events}),
                ("traces", traces, {"id": runs << TRACE_SHIFT}),
            ):
                names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
                columns = ", ".join(f"{n} + :copy * {shifts[n]}" if n in shifts else n for n in names)
                connection.executemany(
                    f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE id <= {newest}",
                    ({"copy": copy} for copy in range(1, copies)),
                )
            connection.execute("UPDATE tallies SET runs = runs * ?", (copies,))

    def repeat_spend(self, days: int) -> None:
        """Gives the days before today the spend of today. Stop the daemon first."""
        with closing(sqlite3.connect(self._database)) as connection, connection:
            connection.executemany(
                "INSERT INTO spend SELECT date(day, ?), rule, runs, tokens, cost FROM spend "
                "WHERE day = (SELECT max(day) FROM spend)",
                ((f"-{back} days",) for back in range(1, days)),
            )
