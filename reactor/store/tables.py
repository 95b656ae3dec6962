"""The tables that the daemon writes, and a batch of writes to them."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import chain
from operator import add
from typing import Any, TypeAlias

Row: TypeAlias = tuple[Any, ...]

TRACE_SHIFT = 20
"""The id of a row in `traces` is its run's number, shifted left by this many bits, plus a counter."""
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"
"""Tests a column against a JSON list, however long, in one parameter."""
_ROWS_PER_STATEMENT = 48
_MAX_INTEGER = 1 << 62


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """The name and columns of a table. Each field that lists columns has spaces between the names."""

    name: str
    key: str
    values: str
    insert_only: str = ""
    """Columns that only the first write sets, so that their indexes are left alone."""
    accumulates: bool = False
    """Whether a write adds to the stored numbers, and does not replace them."""


EVENTS = Table("events", "id", "time channel audience matched entity flags meta payload")
DELIVERIES = Table("deliveries", "digest", "event time started")
RUNS = Table(
    "runs",
    "id",
    "rule created status reason failure attempts tokens cost count started finished event "
    "summary message state unresolved output worked",
    insert_only="rule created",
)
TRACES = Table("traces", "id", "steps")
RUN_PARTS = Table("run_parts", "run name", "value")
REVISIONS = Table("revisions", "digest", "plan")
CONVERSATIONS = Table("conversations", "session", "history used")
SPEND = Table("spend", "day rule", "runs tokens cost")
TALLIES = Table("tallies", "hour status", "runs tokens", accumulates=True)
STATE = Table("state", "shelf owner key", "stamp value")


class WriteBatch:
    """The rows for one transaction. A later write to a row replaces an earlier one, so it is written once."""

    def __init__(self) -> None:
        self._rows: defaultdict[Table, dict[Row, Row | None]] = defaultdict(dict)
        self._renames: list[tuple[str, str]] = []

    def __bool__(self) -> bool:
        return bool(self._rows or self._renames)

    def rename_runs(self, old: str, new: str) -> None:
        """Gives another name to the rule of the runs that are stored, or that this batch holds so far."""
        self._renames.append((new, old))
        for key, row in (runs := self._rows.get(RUNS, {})).items():
            if row and row[0] == old:
                runs[key] = (new, *row[1:])

    def set(self, table: Table, key: Row, values: Row | None) -> None:
        """With None as its values, the row is deleted."""
        rows = self._rows[table]
        if table.accumulates and values and (earlier := rows.get(key)):
            values = tuple(map(add, earlier, values))
        rows[key] = values

    def merge(self, later: "WriteBatch") -> None:
        for new, old in later._renames:
            self.rename_runs(old, new)
        for table, rows in later._rows.items():
            for key, values in rows.items():
                self.set(table, key, values)

    def commit(self, connection: sqlite3.Connection) -> None:
        try:
            self._write(connection)
        except (OverflowError, UnicodeEncodeError):
            # One huge number from a model, or one undecodable file name, must not stop the whole commit.
            for table, rows in self._rows.items():
                self._rows[table] = {_storable(key): row and _storable(row) for key, row in rows.items()}
            self._write(connection)

    def _write(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            if self._renames:
                connection.executemany("UPDATE runs SET rule = ? WHERE rule = ?", self._renames)
            for table, rows in self._rows.items():
                kept = [key + values for key, values in rows.items() if values is not None]
                # Many rows a statement: each statement gives up the GIL, and must then wait for it.
                for start in range(0, len(kept), _ROWS_PER_STATEMENT):
                    chunk = kept[start : start + _ROWS_PER_STATEMENT]
                    connection.execute(_upsert(table, len(chunk)), [*chain.from_iterable(chunk)])
                if len(kept) < len(rows):
                    connection.executemany(_delete(table), [key for key in rows if rows[key] is None])


def _storable(row: Row) -> Row:
    def storable(value: object) -> object:
        if isinstance(value, str):
            return value.encode(errors="backslashreplace").decode()
        return max(-_MAX_INTEGER, min(value, _MAX_INTEGER)) if isinstance(value, int) else value

    return tuple(map(storable, row))


@cache
def _upsert(table: Table, rows: int) -> str:
    key, values = table.key.split(), table.values.split()
    row = f"({', '.join('?' * (len(key) + len(values)))})"
    updates = ", ".join(
        f"{column} = {f'{column} + ' if table.accumulates else ''}excluded.{column}"
        for column in values
        if column not in table.insert_only.split()
    )
    return (
        f"INSERT INTO {table.name} ({', '.join(key + values)}) VALUES {', '.join([row] * rows)} "
        f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {updates}"
    )


def _delete(table: Table) -> str:
    return f"DELETE FROM {table.name} WHERE {' AND '.join(f'{column} = ?' for column in table.key.split())}"
