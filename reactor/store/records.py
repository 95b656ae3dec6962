"""Stored rows as records, and the ids by which users know them."""

import sqlite3
from collections.abc import Set
from dataclasses import dataclass
from enum import IntFlag, StrEnum
from typing import NamedTuple

from reactor_core.errors import NotFound
from reactor_core.event import Event
from reactor_core.parsing.json_text import undump


class Status(StrEnum):
    """The status of a run, as users see it. The values are stored."""

    QUEUED = "queued"
    AWAITING_APPROVAL = "awaiting-approval"
    RUNNING = "running"
    VERIFYING = "verifying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


OPEN = (Status.QUEUED, Status.AWAITING_APPROVAL, Status.RUNNING, Status.VERIFYING)


class Flag(IntFlag):
    """The bits of an event's `flags` column."""

    RECURS = 1
    BASELINE = 2


def transcript_part(number: int) -> str:
    """The name of the stored part of a run that holds one entry of its transcript."""
    return f"transcript {number:09}"


def run_id(number: int) -> str:
    return f"run-{number}"


def run_number(text: str) -> int:
    digits = text.strip().removeprefix("run-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 13):
        raise NotFound(f'"{text}" is not a run id; they look like run-12, and `reactor history` lists them')
    return int(digits)


def event_id(number: int) -> str:
    return f"evt-{number}"


@dataclass(frozen=True, slots=True)
class RunRecord:
    """A row of the `runs` table."""

    number: int
    rule: str
    created: float
    status: Status
    reason: str | None
    failure: str | None
    attempts: int
    tokens: int
    cost: float
    count: int
    """How many blocked matches the row stands for."""
    started: float | None
    finished: float | None
    event: int
    summary: str
    message: str
    state: bytes | None
    unresolved: int
    """1 for a one-time run that failed or was blocked, until it is retried or dismissed."""
    output: bytes | None
    worked: float | None
    """None if no attempt has ended, and in the rows of release 0.1.0."""

    @property
    def duration(self) -> float | None:
        """The seconds of work of a run that has ended. Waits for a retry or a review do not count."""
        if self.started is None or self.finished is None:
            return None
        if self.worked is None and self.attempts == 1:
            return max(self.finished - self.started, 0)
        return self.worked

    @classmethod
    def of(cls, row: sqlite3.Row) -> "RunRecord":
        number, rule, created, status, *rest = row
        return cls(number, rule, created, Status(status), *rest)


@dataclass(frozen=True, slots=True)
class UnresolvedRuns:
    """How many of a rule's runs with one status wait to be retried or dismissed, and the newest of them."""

    count: int
    newest: RunRecord


class DeliveryRecord(NamedTuple):
    """A row of the `deliveries` table: the last event that an id became, and when the id first came."""

    event: int
    time: float
    started: Set[str] | None
    """The rules that have a run for it. None where that was not recorded."""

    @classmethod
    def of(cls, event: int, time: float, started: str | None) -> "DeliveryRecord":
        return cls(event, time, None if started is None else set(started.split()))

    def to_row(self) -> tuple[int, float, str | None]:
        return self.event, self.time, None if self.started is None else " ".join(self.started)


@dataclass(frozen=True, slots=True)
class EventRecord:
    """A row of the `events` table. `audience` lists the feeds that saw it, and `size` is its payload's."""

    number: int
    event: Event
    audience: str
    flags: int
    size: int

    @classmethod
    def of(cls, row: sqlite3.Row) -> "EventRecord":
        number, time, _channel, audience, _matched, entity, flags, meta, payload = row
        event = Event(event_id(number), time, undump(payload), undump(meta), entity)
        return cls(number, event, audience, flags, len(payload))
