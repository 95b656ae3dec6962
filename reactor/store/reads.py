"""The queries that read the database. None gets slower as history grows."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from reactor.store.database import Connection
from reactor.store.records import (
    OPEN,
    DeliveryRecord,
    EventRecord,
    RunRecord,
    Status,
    UnresolvedRuns,
    transcript_part,
)
from reactor.store.tables import IN_JSON_LIST, TRACE_SHIFT
from reactor_core.errors import StorageError
from reactor_core.event import Json
from reactor_core.parsing.json_text import undump
from reactor_core.trace import Step

_MAX_ID = 1 << 62
_LAST_TRANSCRIPT_PART = transcript_part(999_999_999)
_NOT_SUCCEEDED = "status != 'succeeded'"  # Spelt out, so that SQLite may use the partial index.
_MAX_DISORDER = 60.0
"""The seconds by which a run may be older than one with a lower number."""
_EXTRA_EVENTS_SEARCHED = 5000
_LAST_EVENTS = 20


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Which runs to list. A field that is None does not narrow the list."""

    rules: Collection[str] | None = None
    number: int | None = None
    status: Status | None = None
    failure: str | None = None
    before: int | None = None
    since: float | None = None
    until: float | None = None
    """With `since`, it bounds the time at which a run was created. It lies just past the period."""


class StoreReader:
    """Runs queries on a read-only connection, so it sees only what has been committed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def _rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return await self._connection.call(lambda db: db.execute(sql, parameters).fetchall())
        except sqlite3.Error as error:
            raise StorageError(f"the database cannot be read: {error}") from error

    async def last_numbers(self) -> tuple[int, int]:
        """The numbers of the newest event and run. Pruning keeps those rows, so no number is used twice."""
        row = (await self._rows("SELECT (SELECT max(id) FROM events), (SELECT max(id) FROM runs)"))[0]
        return row[0] or 0, row[1] or 0

    async def state(self) -> list[tuple[str, str, str, str, bytes]]:
        return await self._rows("SELECT * FROM state ORDER BY rowid")

    async def spend(self, since_day: str) -> list[tuple[str, str, int, int, float]]:
        return await self._rows("SELECT * FROM spend WHERE day >= ?", since_day)

    async def tallies(self, since_hour: int) -> list[tuple[int, str, int, int]]:
        return await self._rows(
            "SELECT hour, status, max(runs, 0), tokens FROM tallies WHERE hour >= ? AND (runs > 0 OR tokens)",
            since_hour,
        )

    async def open_runs(self) -> list[RunRecord]:
        sql = f"SELECT * FROM runs INDEXED BY runs_by_status WHERE {_NOT_SUCCEEDED} AND status {IN_JSON_LIST}"
        rows = await self._rows(sql, json.dumps(OPEN))
        return sorted(map(RunRecord.of, rows), key=lambda record: record.number)

    async def run(self, number: int) -> RunRecord | None:
        rows = await self._rows("SELECT * FROM runs WHERE id = ?", number)
        return RunRecord.of(rows[0]) if rows else None

    async def runs(self, wanted: RunFilter, limit: int) -> list[RunRecord]:
        """Newest first."""
        clauses: dict[str, object] = {"id < ?": (below := wanted.before or _MAX_ID)}
        if wanted.since is not None:
            first = await self._first_run_from(wanted.since - _MAX_DISORDER)
            clauses |= {"id >= ?": first, "created >= ?": wanted.since}
        if wanted.until is not None:
            end = await self._first_run_from(wanted.until + _MAX_DISORDER)
            clauses |= {"id < ?": min(below, end), "created < ?": wanted.until}
        if wanted.number is not None:
            clauses["id = ?"] = wanted.number
        index = "NOT INDEXED"
        if wanted.rules is not None:
            index = "INDEXED BY runs_by_rule"
            if len(wanted.rules) == 1:
                clauses["rule = ?"] = next(iter(wanted.rules))
            else:
                clauses[f"rule {IN_JSON_LIST}"] = json.dumps(list(wanted.rules))
        if wanted.status is Status.SUCCEEDED:
            clauses["status = ?"] = wanted.status.value
        elif wanted.status:
            clauses[f"{_NOT_SUCCEEDED} AND status = ?"] = wanted.status.value
            index = "INDEXED BY runs_by_status"
        if wanted.failure:
            clauses["failure = ?"] = wanted.failure
            index = "INDEXED BY runs_by_failure"
        sql = f"SELECT * FROM runs {index} WHERE {' AND '.join(clauses)} ORDER BY id DESC LIMIT ?"
        return [RunRecord.of(row) for row in await self._rows(sql, *clauses.values(), limit)]

    async def _first_run_from(self, moment: float) -> int:
        """A binary search, since numbers rise with time. An index would make every new run cost more."""
        middle = "(low + high) / 2"
        is_early = f"(SELECT created FROM runs WHERE id >= {middle} ORDER BY id LIMIT 1) < ?1"
        sql = f"""
            WITH RECURSIVE search (low, high) AS (
                SELECT 0, coalesce((SELECT max(id) FROM runs), 0) + 1
                UNION ALL
                SELECT iif({is_early}, {middle} + 1, low), iif({is_early}, high, {middle})
                FROM search WHERE low < high
            )
            SELECT max(low) FROM search
        """
        return int((await self._rows(sql, moment))[0][0])

    async def latest_runs(self, rules: Collection[str]) -> dict[str, RunRecord]:
        newest = "SELECT (SELECT max(id) FROM runs WHERE rule = value) FROM json_each(?)"
        sql = f"SELECT * FROM runs WHERE id IN ({newest})"
        return {row["rule"]: RunRecord.of(row) for row in await self._rows(sql, json.dumps(list(rules)))}

    async def unresolved_runs(self, rule: str | None = None) -> list[UnresolvedRuns]:
        """For each rule and status, newest first."""
        where, parameters = ("unresolved", ()) if rule is None else ("unresolved AND rule = ?", (rule,))
        groups = f"SELECT count(*) AS size, max(id) AS newest FROM runs WHERE {where} GROUP BY rule, status"
        sql = f"SELECT size, runs.* FROM ({groups}) JOIN runs ON id = newest ORDER BY id DESC"
        return [UnresolvedRuns(row[0], RunRecord.of(row[1:])) for row in await self._rows(sql, *parameters)]

    async def started_unresolved_runs(self) -> list[tuple[int, float]]:
        """The number and time of each run that has started, and waits for a retry."""
        return await self._rows("SELECT id, created FROM runs WHERE unresolved AND attempts > 0")

    async def trace(self, run: int) -> list[dict[str, Json]]:
        sql = "SELECT steps FROM traces WHERE id >= ? AND id < ?"
        rows = await self._rows(sql, run << TRACE_SHIFT, (run + 1) << TRACE_SHIFT)
        return [dict(zip(Step._fields, step, strict=True)) for row in rows for step in undump(row[0])]

    async def last_trace_row(self, run: int) -> tuple[int, list[Step]]:
        """The id and the steps of the row that ends a run's trace."""
        sql = "SELECT id, steps FROM traces WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT 1"
        for row, steps in await self._rows(sql, run << TRACE_SHIFT, (run + 1) << TRACE_SHIFT):
            return row, [Step(*step) for step in undump(steps)]
        return run << TRACE_SHIFT, []

    async def run_parts(self, run: int) -> dict[str, bytes]:
        """Without its transcript."""
        sql = "SELECT name, value FROM run_parts WHERE run = ? AND name NOT BETWEEN ? AND ?"
        return dict(await self._rows(sql, run, transcript_part(0), _LAST_TRANSCRIPT_PART))

    async def transcript(self, run: int, start: int = 0) -> list[dict[str, Json]]:
        sql = "SELECT value FROM run_parts WHERE run = ? AND name BETWEEN ? AND ? ORDER BY name"
        return [
            undump(row[0])
            for row in await self._rows(sql, run, transcript_part(start), _LAST_TRANSCRIPT_PART)
        ]

    async def revision(self, digest: str) -> bytes | None:
        rows = await self._rows("SELECT plan FROM revisions WHERE digest = ?", digest)
        return rows[0][0] if rows else None

    async def conversation(self, session: str) -> Json:
        rows = await self._rows("SELECT history FROM conversations WHERE session = ?", session)
        return undump(rows[0][0]) if rows else None

    async def events(self, numbers: Sequence[int]) -> list[EventRecord]:
        """Oldest first, without those that were pruned."""
        rows = await self._rows(
            f"SELECT * FROM events WHERE id {IN_JSON_LIST} ORDER BY id", json.dumps(numbers)
        )
        return [EventRecord.of(row) for row in rows]

    async def kept_events(self, numbers: Sequence[int]) -> set[int]:
        """Those of the numbers whose events were not pruned."""
        rows = await self._rows(f"SELECT id FROM events WHERE id {IN_JSON_LIST}", json.dumps(numbers))
        return {row[0] for row in rows}

    async def latest_events(self, channel: str, audience: str, limit: int) -> list[EventRecord]:
        """Newest first."""
        newest = "SELECT id FROM events WHERE channel = ? ORDER BY id DESC LIMIT ?"
        sql = f"SELECT * FROM events WHERE id IN ({newest}) AND instr(audience, ?) ORDER BY id DESC LIMIT ?"
        rows = await self._rows(sql, channel, limit + _EXTRA_EVENTS_SEARCHED, audience, limit)
        return [EventRecord.of(row) for row in rows]

    async def latest_event_times(self, feeds: Sequence[tuple[str, str]]) -> list[float | None]:
        """For each pair of a channel and an audience, if it is among the last events of that channel."""
        channel, audience = (f"json_extract(feed.value, '$[{index}]')" for index in (0, 1))
        newest = f"SELECT id FROM events WHERE channel = {channel} ORDER BY id DESC LIMIT {_LAST_EVENTS}"
        time = f"SELECT max(time) FROM events WHERE id IN ({newest}) AND instr(audience, {audience})"
        return [
            row[0] for row in await self._rows(f"SELECT ({time}) FROM json_each(?) feed", json.dumps(feeds))
        ]

    async def deliveries(self, digests: Sequence[bytes], since: float) -> dict[bytes, DeliveryRecord]:
        marks = ", ".join("?" * len(digests))
        sql = f"SELECT digest, event, time, started FROM deliveries WHERE digest IN ({marks}) AND time >= ?"
        return {digest: DeliveryRecord.of(*rest) for digest, *rest in await self._rows(sql, *digests, since)}
