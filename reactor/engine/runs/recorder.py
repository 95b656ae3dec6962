"""Keeps the record of runs: their status, trace and stored rows."""

from collections import Counter
from collections.abc import Callable
from traceback import format_exc
from typing import ClassVar

import structlog

from reactor.engine.runs.run import TRANSITIONS, Run, RunInput
from reactor.store.journal import Writer
from reactor.store.records import Status
from reactor.store.tables import RUN_PARTS, RUNS, TALLIES, TRACE_SHIFT, TRACES
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()
_PARTS = ("variables", "checkpoint")
_LAST_TRACE_ROW = (1 << TRACE_SHIFT) - 1

Observer = Callable[[Run, bool], None]
"""Hears of each changed run, and whether its status is new, within the transaction that stores it."""


class Recorder:
    keeps: ClassVar[bool] = True
    """False in a backtest, where nobody will read events or traces."""

    def __init__(self, writer: Writer, last_number: int = 0) -> None:
        self.open: dict[int, Run] = {}
        self.pinned: Counter[int] = Counter()
        """The events that unfinished runs need."""
        self.observers: list[Observer] = []
        self._writer = writer
        self._last_number = last_number
        self._changed: dict[Run, None] = {}
        self._folds: dict[str, dict[str | None, Run]] = {}

    def add(self, run: Run) -> None:
        """Takes a new run, or a stored one that is unfinished or retried."""
        if not run.number:
            run.number = self._last_number = self._last_number + 1
        self.open[run.number] = run
        for event in run.events:
            self.pinned[event] += 1
        if (
            run.reason
            and (fold := self._folds.get(run.rule, {}).get(run.reason))
            and fold.number == run.number
        ):
            del self._folds[run.rule][run.reason]

    def set_events(self, run: Run, events: list[int]) -> None:
        self._unpin(run)
        run.events = events
        self.pinned.update(events)

    def add_event(self, run: Run, event: int) -> None:
        run.events.append(event)
        self.pinned[event] += 1

    def changed(self, run: Run) -> None:
        self._changed[run] = None
        self._writer.touch()

    def step(self, run: Run, step: Step) -> None:
        if run.steps is None:
            run.steps = [step]
            self.changed(run)
        else:
            run.steps.append(step)

    def move(self, run: Run, status: Status) -> None:
        assert status is run.status or status in TRANSITIONS[run.status], f"{run.status} -> {status}"
        run.status = status
        self.changed(run)

    def keep_part(self, run: Run, name: str, value: Json) -> None:
        run.has_parts = True
        self._writer.put(RUN_PARTS, (run.number, name), (dump(value),))

    def finish(self, run: Run, status: Status, now: float) -> None:
        """The run's reason, failure, message and summary are set by then."""
        self.move(run, status)
        cargo, run.finished, run.cargo, run.asks = run.cargo, now, None, None
        self._writer.put(TALLIES, (int(now // 3600), str(status)), (1, run.spend.tokens))
        if status is Status.BLOCKED and run.recurs and not run.tokens and self._fold(run, cargo, now):
            return
        self._close(run)
        succeeded = status is Status.SUCCEEDED
        cause = run.reason or run.failure
        text = f"{status} ({cause})" if cause else str(status)
        detail = run.summary if succeeded else run.message
        self.step(run, Step(now, StepKind.RESULT, f"{text}: {detail}" if detail else text, succeeded))
        if succeeded:
            self._drop_parts(run)
            log.info("run.succeeded", rule=run.rule, run=run.id)
        else:
            details = {"reason": run.reason, "failure": run.failure, "message": run.message}
            log.warning(f"run.{status}", rule=run.rule, run=run.id, **{k: v for k, v in details.items() if v})
        if status is not Status.BLOCKED and (folds := self._folds.get(run.rule)):
            self._folds[run.rule] = {why: fold for why, fold in folds.items() if fold.number > run.number}

    def erase(self, run: Run) -> None:
        """As if the run had never been."""
        self._close(run)
        self._changed.pop(run, None)
        self._drop_parts(run)
        if run.trace_rows:
            self._writer.put(RUNS, (run.number,), None)
        for row in range(run.trace_rows):
            self._writer.put(TRACES, ((run.number << TRACE_SHIFT) + row,), None)

    def flush(self) -> None:
        """Turns the changed runs into rows. An observer may change more."""
        while self._changed:
            changed, self._changed = self._changed, {}
            for run in changed:
                if run.steps:
                    row = (run.number << TRACE_SHIFT) + min(run.trace_rows, _LAST_TRACE_ROW)
                    # Plain tuples and text, which serialise several times faster.
                    steps = [(time, str(kind), *rest) for time, kind, *rest in run.steps]
                    self._writer.put(TRACES, (row,), (dump(steps),))
                    run.steps = None
                    run.trace_rows += 1
                self._writer.put(RUNS, (run.number,), run.row())
                is_new, run.announced = run.status is not run.announced, run.status
                for observer in self.observers:
                    try:
                        observer(run, is_new)
                    except Exception:
                        log.error("observer.failed", run=run.id, exception=format_exc())

    def _fold(self, run: Run, cargo: RunInput | None, now: float) -> bool:
        """Counts a repeated block on the row of the first, which then stands for the latest."""
        first = self._folds.setdefault(run.rule, {}).setdefault(run.reason, run)
        if first is run:
            return False
        first.count += 1
        first.finished, first.message, first.events = now, run.message, run.events
        first.lane, first.entity = run.lane, run.entity
        if cargo and cargo.variables:
            self.keep_part(first, "variables", cargo.variables)
        self.changed(first)
        self.erase(run)
        return True

    def _close(self, run: Run) -> None:
        if self.open.pop(run.number, None):
            self._unpin(run)

    def _unpin(self, run: Run) -> None:
        for event in run.events:
            if (holders := self.pinned.pop(event)) > 1:
                self.pinned[event] = holders - 1

    def _drop_parts(self, run: Run) -> None:
        if run.has_parts:
            for name in _PARTS:
                self._writer.put(RUN_PARTS, (run.number, name), None)
