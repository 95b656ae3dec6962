"""Deletes old history, and holds the background task that does so from time to time.

History is limited by age and by size. To free space, unmatched events go first, then the other events,
and then the records of runs.
"""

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
from reactor.store.tables import IN_JSON_LIST, TRACE_SHIFT
from reactor_core.limits import Limits

log = structlog.get_logger()
_SIZE_INTERVAL = 0.25
_AGE_INTERVAL = 3600.0
_BATCH_SIZE = 1000  # Rows in one transaction, so that new events are not held up.
_TARGET_FILL = 0.9  # Pruning starts below the cap, since events keep coming while it works.
_ANY_TIME = float("inf")


@dataclass(slots=True)
class _Sweep:
    """A pass over a table from its oldest row. Each step goes on where the last one stopped."""

    candidates: str
    delete: Callable[[sqlite3.Connection, list[sqlite3.Row]], None]
    after: int = 0
    skipped: list[int] = field(default_factory=list)
    """The first event of each batch that was kept because a run still needed it."""


class Pruner:
    """Deletes history in small transactions. It keeps what open runs need, and each rule's last runs."""

    def __init__(
        self, connection: Connection, *, limits: Limits, kept_runs: int, pinned: Container[int]
    ) -> None:
        """`pinned` holds the events that unfinished runs need."""
        self._connection = connection
        self._limits = limits
        self._kept_runs = kept_runs
        self._pinned = pinned
        events = "SELECT id, time, matched, length(payload) FROM events"
        self._unmatched = _Sweep(_batch_query(events, "events"), partial(self._delete_events, matched=False))
        self._events = _Sweep(_batch_query(events, "events"), partial(self._delete_events, matched=True))
        self._runs = _Sweep(
            _batch_query("SELECT id, created, rule, status FROM runs", "runs"), self._delete_runs
        )
        self._excess = _ANY_TIME

    async def prune_old(self, now: float) -> None:
        before = now - self._limits.history_time
        self._excess = _ANY_TIME
        for sweep in (self._events, self._runs):
            # From the start, for rows that were pinned or recent at the last pass.
            sweep.after, sweep.skipped = 0, []
            while await self._connection.call(partial(self._step, sweep, before)):
                pass
        while await self._connection.call(partial(self._delete_deliveries, now)):
            pass
        await self._connection.call(partial(self._delete_totals, before))

    async def prune_to_size(self, waiting_size: int) -> None:
        """`waiting_size` is the size of the events that wait to run. They do not count as history."""
        allowed = self._limits.history_size * _TARGET_FILL + waiting_size
        if freed := [number for number in self._events.skipped if number not in self._pinned]:
            self._events.after = min(freed) - 1
            self._events.skipped = [number for number in self._events.skipped if number < min(freed)]
        for sweep in (self._unmatched, self._events, self._runs):
            while True:
                self._excess = await self._connection.call(_used_size) - allowed
                if self._excess <= 0:
                    return
                if not await self._connection.call(partial(self._step, sweep, _ANY_TIME)):
                    break

    async def forget_revisions(self, needed: set[str]) -> None:
        sql = f"DELETE FROM revisions WHERE digest NOT {IN_JSON_LIST}"
        with suppress(sqlite3.Error):  # A full disk must not prevent the start.
            await self._connection.call(lambda db: db.execute(sql, (json.dumps(list(needed)),)).rowcount)

    def _step(self, sweep: _Sweep, before: float, db: sqlite3.Connection) -> bool:
        batch = db.execute(sweep.candidates, (sweep.after,)).fetchall()
        rows = [row for row in batch if row[1] < before]
        if sweep is not self._runs:
            rows = _enough_to_free(rows, self._excess)
        if not rows:
            return False
        db.execute("BEGIN IMMEDIATE")
        with db:
            sweep.delete(db, rows)
        sweep.after = rows[-1][0]
        if sweep is self._events:
            sweep.skipped += [row[0] for row in rows if row[0] in self._pinned][:1]
        return True

    def _delete_events(self, db: sqlite3.Connection, rows: list[sqlite3.Row], *, matched: bool) -> None:
        numbers = [row[0] for row in rows if (matched or not row[2]) and row[0] not in self._pinned]
        db.execute(f"DELETE FROM events WHERE id {IN_JSON_LIST}", (json.dumps(numbers),))

    def _delete_runs(self, db: sqlite3.Connection, rows: list[sqlite3.Row]) -> None:
        oldest_kept = "SELECT id FROM runs WHERE rule = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        oldest_ids = {
            rule: (db.execute(oldest_kept, (rule, self._kept_runs - 1)).fetchone() or [0])[0]
            for rule in {row[2] for row in rows}
        }
        numbers = json.dumps([row[0] for row in rows if row[0] < oldest_ids[row[2]] and row[3] not in OPEN])
        db.execute(f"DELETE FROM runs WHERE id {IN_JSON_LIST}", (numbers,))
        db.execute(f"DELETE FROM run_parts WHERE run {IN_JSON_LIST}", (numbers,))
        db.execute(
            "DELETE FROM traces WHERE id IN (SELECT traces.id FROM json_each(?) JOIN traces "
            f"ON traces.id >= value << {TRACE_SHIFT} AND traces.id < (value + 1) << {TRACE_SHIFT})",
            (numbers,),
        )

    def _delete_deliveries(self, now: float, db: sqlite3.Connection) -> int:
        oldest = f"SELECT id FROM deliveries ORDER BY id LIMIT {_BATCH_SIZE}"
        sql = f"DELETE FROM deliveries WHERE id IN ({oldest}) AND time < ?"
        return db.execute(sql, (now - self._limits.delivery_id_time,)).rowcount

    def _delete_totals(self, before: float, db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM tallies WHERE hour < ?", (before // 3600,))
        # Two days' margin keeps today's spend in every zone, however short the history.
        day = datetime.fromtimestamp(before - 2 * 86400, UTC).date().isoformat()
        db.execute("DELETE FROM spend WHERE day < ?", (day,))


def _batch_query(select: str, table: str) -> str:
    return f"{select} WHERE id > ? AND id < (SELECT max(id) FROM {table}) ORDER BY id LIMIT {_BATCH_SIZE}"


def _enough_to_free(events: list[sqlite3.Row], size: float) -> list[sqlite3.Row]:
    """The first events that free `size` bytes. If those are large, the rest of the batch is kept."""
    for count, row in enumerate(events, 1):
        size -= row[3]
        if size <= 0:
            return events[:count]
    return events


def _used_size(db: sqlite3.Connection) -> int:
    sql = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, page_size = db.execute(sql).fetchone()
    return int((pages - free) * page_size)


async def prune_forever(
    pruner: Pruner, journal: Journal, waiting_size: Callable[[], int], history_time: float
) -> None:
    """Prunes by size after new commits, and by age at least once an hour."""
    age_interval = min(_AGE_INTERVAL, history_time / 4)
    last_age_pass, commits = -age_interval, -1
    while True:
        await anyio.sleep(_SIZE_INTERVAL if commits != journal.commits else 4 * _SIZE_INTERVAL)
        try:
            if time.monotonic() - last_age_pass >= age_interval:
                last_age_pass = time.monotonic()
                await pruner.prune_old(time.time())
            if commits != journal.commits:
                commits = journal.commits
                await pruner.prune_to_size(waiting_size())
        except sqlite3.Error as error:
            log.warning("store.prune_failed", error=str(error))
