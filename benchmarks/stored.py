"""Looks into the daemon's database from outside, so that only what is committed counts."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any


class Stored:
    def __init__(self, database: Path) -> None:
        self._database = database

    def _rows(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(f"{self._database.as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute(sql).fetchall()

    def events(self) -> int:
        return int(self._rows("SELECT count(*) FROM events")[0][0])

    def ended(self) -> int:
        """From the running totals, which are cheap enough to ask for during a measurement."""
        return int(self._rows("SELECT total(runs) FROM tallies")[0][0])

    def statuses(self) -> dict[str, int]:
        return dict(self._rows("SELECT status, count(*) FROM runs GROUP BY status"))
