"""Writes runs, their traces and their transcripts to the store. It is a private part of the `RunManager`."""

from collections import Counter
from collections.abc import Callable, Mapping
from traceback import format_exc
from typing import ClassVar

import structlog

from executor.transcript import TranscriptEntry
from reactor.engine.runs.run import Run, RunInput
from reactor.store.journal import Writer
from reactor.store.records import RunRecord, Status, transcript_part
from reactor.store.tables import RUN_PARTS, RUNS, TALLIES, TRACE_SHIFT, TRACES
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()

_PARTS = ("variables", "checkpoint")
_LAST_TRACE_ROW = (1 << TRACE_SHIFT) - 1

Observer = Callable[[Run, bool], None]
"""Is called with each changed run, and whether its status is new, in the transaction that stores it."""


class Recorder:
    """The unfinished runs, and their changes that the next commit must store."""

    keeps_history: ClassVar[bool] = True
    """False in a backtest, where nobody will read events or traces."""

    def __init__(self, writer: Writer, last_number: int = 0) -> None:
        self.open: dict[int, Run] = {}
        self.pinned: Counter[int] = Counter()
        self.observers: list[Observer] = []
        self.is_flushing = False
        self._writer = writer
        self._last_number = last_number
        self._changed: dict[Run, None] = {}
        self._first_blocked: dict[str, dict[str | None, Run]] = {}
        """For each rule and reason, the run whose row counts the repeats of that block."""
        self._unstored_pins: list[int] = []
        self._committing_pins: list[int] = []
        """The events of runs that wait for a retry stay pinned until the store knows of those runs."""

    def add(self, run: Run) -> None:
        """Takes a new run, or a stored one that is unfinished or retried."""
        if not run.number:
            run.number = self._last_number = self._last_number + 1
        elif blocked := self._first_blocked.get(run.rule):
            self._first_blocked[run.rule] = {
                reason: first for reason, first in blocked.items() if first.number != run.number
            }
        self.open[run.number] = run
        for event in run.events:
            self.pinned[event] += 1

    def rename(self, old: str, new: str) -> None:
        """For the runs that have ended and may still be written."""
        for run in self._changed:
            if run.rule == old:
                run.rule = new
        self._first_blocked.pop(old, None)

    def set_events(self, run: Run, events: list[int]) -> None:
        self._unpin(run.events)
        run.events = events
        self.pinned.update(events)

    def add_event(self, run: Run, event: int) -> None:
        run.events.append(event)
        self.pinned[event] += 1

    def changed(self, run: Run) -> None:
        self._changed[run] = None
        self._writer.request_commit()

    def add_step(self, run: Run, step: Step) -> None:
        if run.steps is None:
            run.steps = [step]
            self.changed(run)
        else:
            run.steps.append(step)

    def add_to_transcript(self, run: Run, entry: TranscriptEntry) -> None:
        self._writer.put(RUN_PARTS, (run.number, transcript_part(run.transcript_rows)), (dump(entry),))
        if entry.complete:
            run.conversation_start = run.transcript_rows
        run.transcript_rows += 1
        self.changed(run)

    def rewrite_trace_row(self, row: int, steps: list[Step]) -> None:
        """Adds steps to a run that has ended. A new row would be overwritten by the first one of a retry."""
        self._writer.put(TRACES, (row,), (dump(steps),))

    def put_parts(self, run: Run, parts: Mapping[str, Json]) -> None:
        """Stores the large values of a run in rows of their own."""
        for name, value in parts.items():
            run.has_parts = True
            self._writer.put(RUN_PARTS, (run.number, name), (dump(value),))

    def remove_part(self, run: Run, name: str) -> None:
        self._writer.put(RUN_PARTS, (run.number, name), None)

    def record_end(self, run: Run, last_input: RunInput | None, now: float) -> None:
        """Counts, traces and logs a run that has its last status."""
        status = run.status
        self._writer.put(TALLIES, (int(now // 3600), str(status)), (1, run.spend.tokens))
        repeats = status is Status.BLOCKED and run.recurs and not run.tokens
        if repeats and self._merge_into_first(run, last_input):
            return
        if run.unresolved:
            self.pinned.update(run.events)
            self._unstored_pins += run.events
        self._close(run)
        succeeded = status is Status.SUCCEEDED
        cause = run.reason or run.failure
        text = f"{status} ({cause})" if cause else str(status)
        detail = run.summary if succeeded else run.message
        self.add_step(run, Step(now, StepKind.RESULT, f"{text}: {detail}" if detail else text, succeeded))
        if succeeded and not run.transcript_rows:  # A reply to its agent needs them.
            self._remove_parts(run)
        if run.revision or not succeeded:  # Any other ran inline, and is logged after the commit.
            log_end(run)
        if status is not Status.BLOCKED and (blocked := self._first_blocked.get(run.rule)):
            self._first_blocked[run.rule] = {
                reason: first for reason, first in blocked.items() if first.number > run.number
            }

    def take_back_end(self, run: Run | RunRecord) -> None:
        """A run that is retried or undone no longer counts as ended. Its tokens stay spent."""
        self._writer.put(TALLIES, (int((run.finished or 0) // 3600), str(run.status)), (-1, 0))

    def erase(self, run: Run) -> None:
        """Removes all that was stored of the run."""
        run.erased = True
        self._close(run)
        self._changed.pop(run, None)
        self._remove_parts(run)
        for row in range(run.transcript_rows):
            self.remove_part(run, transcript_part(row))
        if run.trace_rows:
            self._writer.put(RUNS, (run.number,), None)
        for row in range(run.trace_rows):
            self._writer.put(TRACES, ((run.number << TRACE_SHIFT) + row,), None)

    def flush(self) -> None:
        """Turns the changed runs into rows. An observer may change more."""
        self.is_flushing = True
        while self._changed:
            changed, self._changed = self._changed, {}
            for run in changed:
                if run.steps:
                    row = (run.number << TRACE_SHIFT) + min(run.trace_rows, _LAST_TRACE_ROW)
                    # Plain tuples and text, which serialise several times faster.
                    steps = [(time, str(kind), text, ok, data) for time, kind, text, ok, data in run.steps]
                    self._writer.put(TRACES, (row,), (dump(steps),))
                    run.steps = None
                    run.trace_rows += 1
                self._writer.put(RUNS, (run.number,), run.row())
                is_new, run.stored_status = run.status is not run.stored_status, run.status
                for observer in self.observers:
                    try:
                        observer(run, is_new)
                    except Exception:
                        log.error("observer.failed", run=run.id, exception=format_exc())
                if run.finished is not None:
                    run.last_input, run.changes = None, ()
        self.is_flushing = False
        if self._unstored_pins or self._committing_pins:
            self._unpin(self._committing_pins)
            self._committing_pins, self._unstored_pins = self._unstored_pins, []

    def _merge_into_first(self, run: Run, last_input: RunInput | None) -> bool:
        """Counts a repeated block on the row of the first, which then stands for the latest."""
        first = self._first_blocked.setdefault(run.rule, {}).setdefault(run.reason, run)
        if first is run:
            return False
        first.count += 1
        first.finished, first.message, first.events = run.finished, run.message, run.events
        first.lane, first.entity = run.lane, run.entity
        if last_input and last_input.variables:
            self.put_parts(first, {"variables": last_input.variables})
        self.changed(first)
        self.erase(run)
        return True

    def _close(self, run: Run) -> None:
        if self.open.pop(run.number, None):
            self._unpin(run.events)

    def _unpin(self, events: list[int]) -> None:
        for event in events:
            if (users := self.pinned.pop(event)) > 1:
                self.pinned[event] = users - 1

    def _remove_parts(self, run: Run) -> None:
        if run.has_parts:
            for name in _PARTS:
                self.remove_part(run, name)


def log_end(run: Run) -> None:
    if run.status is Status.SUCCEEDED:
        log.info("run.succeeded", rule=run.rule, run=run.id)
    else:
        details = {"reason": run.reason, "failure": run.failure, "message": run.message}
        log.warning(f"run.{run.status}", rule=run.rule, run=run.id, **{k: v for k, v in details.items() if v})
