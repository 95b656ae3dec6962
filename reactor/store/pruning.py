"""Keeps history within its age and size: unmatched events go first, then payloads, then run records."""

import json
import sqlite3
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import anyio
import structlog

from reactor.store.database import Connection
from reactor.store.journal import Journal
from reactor.store.records import OPEN
from reactor.store.tables import AMONG, TRACE_SHIFT
from reactor_core.limits import Limits

_LOT = 1000  # Rows in one transaction, so that new events are not held up.
_FILL = 0.9  # Pruning starts below the cap, since events keep coming while it works.
_ANY_TIME = float("inf")


@dataclass(slots=True)
class _Sweep:
    """One pass over a table from its oldest row, which goes on where it stopped."""

    candidates: str
    delete: Callable[[sqlite3.Connection, list[sqlite3.Row]], None]
    after: int = 0
    spared: list[int] = field(default_factory=list)
    """Of each lot, the first event that a run still needed."""


class Pruner:
    def __init__(
        self, connection: Connection, limits: Limits, kept_runs: int, pinned: Container[int]
    ) -> None:
        """`pinned` holds the events that unfinished runs need."""
        self._connection = connection
        self._limits = limits
        self._kept_runs = kept_runs
        self._pinned = pinned
        events = "SELECT id, time, matched, length(payload) FROM events"
        self._unmatched = _Sweep(_lot(events, "events"), partial(self._delete_events, matched=False))
        self._events = _Sweep(_lot(events, "events"), partial(self._delete_events, matched=True))
        self._runs = _Sweep(_lot("SELECT id, created, rule, status FROM runs", "runs"), self._delete_runs)
        self._excess = _ANY_TIME

    async def prune_old(self, now: float) -> None:
        before = now - self._limits.history_time
        self._excess = _ANY_TIME
        for sweep in (self._events, self._runs):
            # From the start, for rows that were pinned or recent at the last pass.
            sweep.after, sweep.spared = 0, []
            while await self._connection.call(partial(self._step, sweep, before)):
                pass
        while await self._connection.call(partial(self._delete_deliveries, now)):
            pass
        await self._connection.call(partial(self._delete_totals, before))

    async def prune_to_size(self, waiting_size: int) -> None:
        """Events that wait to run are not history, so their size is allowed on top."""
        allowed = self._limits.history_size * _FILL + waiting_size
        if freed := [number for number in self._events.spared if number not in self._pinned]:
            self._events.after = min(freed) - 1
            self._events.spared = [number for number in self._events.spared if number < min(freed)]
        for sweep in (self._unmatched, self._events, self._runs):
            while True:
                self._excess = await self._connection.call(_used_size) - allowed
                if self._excess <= 0:
                    return
                if not await self._connection.call(partial(self._step, sweep, _ANY_TIME)):
                    break

    async def forget_revisions(self, needed: set[str]) -> None:
        sql = f"DELETE FROM revisions WHERE digest NOT {AMONG}"
        with suppress(sqlite3.Error):  # A full disk must not prevent the start.
            await self._connection.call(lambda db: db.execute(sql, (json.dumps(list(needed)),)).rowcount)

    def _step(self, sweep: _Sweep, before: float, db: sqlite3.Connection) -> bool:
        lot = db.execute(sweep.candidates, (sweep.after,)).fetchall()
        rows = [row for row in lot if row[1] < before]
        if sweep is not self._runs:
            rows = _first_bytes(rows, self._excess)
        if not rows:
            return False
        db.execute("BEGIN IMMEDIATE")
        with db:
            sweep.delete(db, rows)
        sweep.after = rows[-1][0]
        if sweep is self._events:
            sweep.spared += [row[0] for row in rows if row[0] in self._pinned][:1]
        return True

    def _delete_events(self, db: sqlite3.Connection, rows: list[sqlite3.Row], *, matched: bool) -> None:
        numbers = [row[0] for row in rows if (matched or not row[2]) and row[0] not in self._pinned]
        db.execute(f"DELETE FROM events WHERE id {AMONG}", (json.dumps(numbers),))

    def _delete_runs(self, db: sqlite3.Connection, rows: list[sqlite3.Row]) -> None:
        oldest_kept = "SELECT id FROM runs WHERE rule = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        floors = {
            rule: (db.execute(oldest_kept, (rule, self._kept_runs - 1)).fetchone() or [0])[0]
            for rule in {row[2] for row in rows}
        }
        numbers = json.dumps([row[0] for row in rows if row[0] < floors[row[2]] and row[3] not in OPEN])
        db.execute(f"DELETE FROM runs WHERE id {AMONG}", (numbers,))
        db.execute(f"DELETE FROM run_parts WHERE run {AMONG}", (numbers,))
        db.execute(
            "DELETE FROM traces WHERE id IN (SELECT traces.id FROM json_each(?) JOIN traces "
            f"ON traces.id >= value << {TRACE_SHIFT} AND traces.id < (value + 1) << {TRACE_SHIFT})",
            (numbers,),
        )

    def _delete_deliveries(self, now: float, db: sqlite3.Connection) -> int:
        oldest = f"SELECT id FROM deliveries ORDER BY id LIMIT {_LOT}"
        sql = f"DELETE FROM deliveries WHERE id IN ({oldest}) AND time < ?"
        return db.execute(sql, (now - self._limits.delivery_id_time,)).rowcount

    def _delete_totals(self, before: float, db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM tallies WHERE hour < ?", (before // 3600,))
        # Two days' margin keeps today's spend in every zone, however short the history.
        day = datetime.fromtimestamp(before - 2 * 86400, UTC).date().isoformat()
        db.execute("DELETE FROM spend WHERE day < ?", (day,))


def _lot(select: str, table: str) -> str:
    return f"{select} WHERE id > ? AND id < (SELECT max(id) FROM {table}) ORDER BY id LIMIT {_LOT}"


def _first_bytes(events: list[sqlite3.Row], size: float) -> list[sqlite3.Row]:
    """No more events than it takes to free `size`, so that a few large ones do not take the rest along."""
    for count, row in enumerate(events, 1):
        size -= row[3]
        if size <= 0:
            return events[:count]
    return events


def _used_size(db: sqlite3.Connection) -> int:
    sql = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, page_size = db.execute(sql).fetchone()
    return int((pages - free) * page_size)


log = structlog.get_logger()
_SIZE_INTERVAL = 0.25
_AGE_INTERVAL = 3600.0


async def prune_forever(
    pruner: Pruner, journal: Journal, waiting_size: Callable[[], int], history_time: float
) -> None:
    age_interval = min(_AGE_INTERVAL, history_time / 4)
    aged, commits = -age_interval, -1
    while True:
        await anyio.sleep(_SIZE_INTERVAL if commits != journal.commits else 4 * _SIZE_INTERVAL)
        try:
            if time.monotonic() - aged >= age_interval:
                aged = time.monotonic()
                await pruner.prune_old(time.time())
            if commits != journal.commits:
                commits = journal.commits
                await pruner.prune_to_size(waiting_size())
        except sqlite3.Error as error:
            log.warning("store.prune_failed", error=str(error))
