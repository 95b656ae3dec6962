"""Deletes old history, and holds the background task that does so from time to time.

History is limited by age and by size. To free space, unmatched events go first, then the other events,
then the records of runs, and last the runs that wait for a retry, with their events.
"""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import anyio
import structlog

from reactor.store.database import Connection, Damaged
from reactor.store.journal import Journal
from reactor.store.records import OPEN
from reactor.store.tables import IN_JSON_LIST, TRACE_SHIFT
from reactor.store.unresolved import (
    count_unresolved,
    mark_resolved,
    needed_events,
    oldest_unresolved,
    unresolved_size,
)
from reactor_core import clock
from reactor_core.limits import Limits

log = structlog.get_logger()
_SIZE_INTERVAL = 0.25
_AGE_INTERVAL = 3600.0
_BATCH_SIZE = 1000  # Rows in one transaction, so that new events are not held up.
_TARGET_FILL = 0.9  # Pruning starts below the cap, since events keep coming while it works.
_ANY_TIME = float("inf")
_UNRESOLVED_SHARE = 0.5  # Runs that wait for a retry are all kept while they take less of the cap than this.
_THREADS_SHARE = 0.25
_MIN_FREED_SHARE = 0.05  # Adding up their sizes is slow, so some more of them go at once.

OnLoss = Callable[[str, int, str], None]
"""Is given a rule, how many of its runs can no longer be retried, and the name of the limit."""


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
        self,
        connection: Connection,
        *,
        limits: Limits,
        kept_runs: int,
        pinned: Container[int],
        on_loss: OnLoss,
    ) -> None:
        """`pinned` holds the events that unfinished runs need."""
        self._connection = connection
        self._limits = limits
        self._kept_runs = kept_runs
        self._pinned = pinned
        self._on_loss = on_loss
        self._unresolved = 0
        """How many runs waited for a retry at the last pass."""
        events = "SELECT id, time, matched, length(payload) FROM events"
        self._unmatched = _Sweep(_batch_query(events, "events"), partial(self._delete_events, matched=False))
        self._events = _Sweep(_batch_query(events, "events"), partial(self._delete_events, matched=True))
        self._runs = _Sweep(
            _batch_query("SELECT id, created, rule, status, unresolved FROM runs", "runs"), self._delete_runs
        )
        self._excess = _ANY_TIME

    async def prune_old(self, now: float) -> None:
        before = now - self._limits.history_time
        self._excess = _ANY_TIME
        while await self._give_up(before, "history_time"):
            pass
        self._rewind()
        for sweep in (self._events, self._runs):
            while await self._connection.call(partial(self._step, sweep, before)):
                pass
        while await self._connection.call(partial(self._delete_deliveries, now)):
            pass
        await self._connection.call(partial(self._delete_totals, before))
        await self._connection.call(partial(self._delete_threads, before))

    async def prune_to_size(self, waiting_size: int) -> None:
        """`waiting_size` is the size of the events that wait to run. They do not count as history."""
        allowed = self._limits.history_size * _TARGET_FILL + waiting_size
        if await self._connection.call(_used_size) <= allowed:
            return
        await self._connection.call(partial(self._delete_threads, 0))
        earlier, self._unresolved = self._unresolved, await self._connection.call(count_unresolved)
        if self._unresolved < earlier:
            self._rewind()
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
        if self._unresolved:
            # What is over the cap may be another rule's queue, which will go by itself.
            size = self._limits.history_size
            over_share = await self._connection.call(unresolved_size) - size * _UNRESOLVED_SHARE
            self._excess = min(over_share, max(self._excess, size * _MIN_FREED_SHARE))
            while self._excess > 0 and await self._give_up(_ANY_TIME, "history_size"):
                pass

    async def forget_revisions(self, needed: set[str]) -> None:
        sql = f"DELETE FROM revisions WHERE digest NOT {IN_JSON_LIST}"
        with suppress(sqlite3.Error):  # A full disk must not prevent the start.
            await self._connection.call(lambda db: db.execute(sql, (json.dumps(list(needed)),)).rowcount)

    def _rewind(self) -> None:
        """Has the sweeps start again, for the rows that were needed or recent at the last pass."""
        for sweep in (self._events, self._runs):
            sweep.after, sweep.skipped = 0, []

    async def _give_up(self, before: float, limit: str) -> bool:
        """Deletes the events of the oldest runs that wait for a retry. Returns whether there were any."""
        lost = await self._connection.call(partial(self._delete_unresolved, before))
        for rule, count in lost.items():
            log.warning("store.pruned_unresolved", rule=rule, runs=count, limit=limit)
            self._on_loss(rule, count, limit)
        if lost:
            self._rewind()
        return bool(lost)

    def _delete_unresolved(self, before: float, db: sqlite3.Connection) -> Counter[str]:
        runs = []
        for run in oldest_unresolved(db, _BATCH_SIZE):
            if self._excess > 0 and run.created < before and not any(e in self._pinned for e in run.events):
                runs.append(run)
                self._excess -= run.size
        if runs:
            db.execute("BEGIN IMMEDIATE")
            with db:
                mark_resolved(db, runs)
                self._delete_unneeded(db, sorted(event for run in runs for event in run.events))
        return Counter(run.rule for run in runs)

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
        self._delete_unneeded(db, [row[0] for row in rows if matched or not row[2]])

    def _delete_unneeded(self, db: sqlite3.Connection, events: list[int]) -> None:
        """`events` is sorted. The newest of all is kept, so that no number is used twice."""
        if events:
            needed = needed_events(db, events[0], events[-1])
            numbers = [number for number in events if number not in needed and number not in self._pinned]
            sql = f"DELETE FROM events WHERE id {IN_JSON_LIST} AND id < (SELECT max(id) FROM events)"
            db.execute(sql, (json.dumps(numbers),))

    def _delete_runs(self, db: sqlite3.Connection, rows: list[sqlite3.Row]) -> None:
        oldest_kept = "SELECT id FROM runs WHERE rule = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        oldest_ids = {
            rule: (db.execute(oldest_kept, (rule, self._kept_runs - 1)).fetchone() or [0])[0]
            for rule in {row[2] for row in rows}
        }
        ended = [row for row in rows if row[3] not in OPEN and not row[4]]
        numbers = json.dumps([row[0] for row in ended if row[0] < oldest_ids[row[2]]])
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

    def _delete_threads(self, before: float, db: sqlite3.Connection) -> None:
        """Deletes the conversations of templated sessions that are idle, or that the newer ones crowd out."""
        sizes = "SELECT rowid AS id, used, sum(length(history)) OVER (ORDER BY used DESC) AS total"
        stale = (
            f"SELECT id FROM ({sizes} FROM conversations WHERE used IS NOT NULL) WHERE used < ? OR total > ?"
        )
        size = self._limits.history_size * _THREADS_SHARE
        if count := db.execute(
            f"DELETE FROM conversations WHERE rowid IN ({stale})", (before, size)
        ).rowcount:
            log.info("store.pruned_conversations", count=count)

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
                await pruner.prune_old(clock.cautious_now())
            if commits != journal.commits:
                commits = journal.commits
                await pruner.prune_to_size(waiting_size())
        except Damaged:
            pass  # The connection has reported it.
        except sqlite3.Error as error:
            log.warning("store.prune_failed", error=str(error))
