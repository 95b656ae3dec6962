"""The deciding half of the engine, put together: conditions, guards and the record of what they said."""

from collections.abc import Callable
from typing import Protocol
from zoneinfo import ZoneInfo

import structlog

from executor.guards.config import DailyBudget
from executor.guards.dispatcher import Dispatcher
from executor.guards.ledger import Ledger, Spend
from executor.guards.policy import Reason, Stage
from reactor.engine.events.decider import Decider
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.run import Run
from reactor.store.journal import Writer
from reactor.store.records import Status
from reactor.store.state import Namespace, StateStore
from reactor.store.tables import SPEND
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()


class Performer(Protocol):
    """Whoever does the work of a run that the guards let through."""

    def begin(self, run: Run, now: float) -> None: ...

    def cancel(self, run: Run, why: str, now: float) -> None: ...

    def once_stored(self, step: Callable[[float], None]) -> None: ...


class Core:
    """It is the dispatcher's listener."""

    performer: Performer

    def __init__(
        self,
        writer: Writer,
        state_store: StateStore,
        timer_queue: TimerQueue,
        limits: Limits,
        zone: ZoneInfo,
        budget: DailyBudget,
        last_numbers: tuple[int, int] = (0, 0),
        recorder: Recorder | None = None,
    ) -> None:
        self.rules: dict[str, LiveRule] = {}
        self.state_store = state_store
        self.timer_queue = timer_queue
        self._writer = writer
        self.ledger = Ledger(zone, budget, self._store_spend)
        self.recorder = recorder or Recorder(writer, last_numbers[1])
        self.dispatcher: Dispatcher[Run] = Dispatcher(self, self.ledger, timer_queue, limits)
        self.decider = Decider(
            writer, state_store, self.recorder, self.dispatcher, timer_queue, limits, last_numbers[0]
        )
        for rule, starts in state_store.owners(Namespace.COOLDOWNS).items():
            self.dispatcher.gates[rule].starts.update(sorted(starts.items(), key=lambda start: start[1]))

    def conclude(self, run: Run, status: Status, now: float) -> None:
        """Ends a run, and lets the next one have its place."""
        self.dispatcher.drop(run)
        self.recorder.finish(run, status, now)
        self.dispatcher.pump(now)

    def start(self, run: Run, now: float) -> None:
        live = self.rules[run.rule]
        live.fix_work(run, self._writer)
        live.latest_start = run
        run.attempts += not run.parked
        run.attempt_started = now
        run.started = run.started or now
        self.recorder.move(run, Status.RUNNING)
        text = "goes on" if run.parked else f"attempt {run.attempts} starts"
        self.recorder.step(run, Step(now, StepKind.GUARD, f"allowed: {text}", True))
        self.performer.begin(run, now)

    def block(self, run: Run, reason: Reason, message: str, now: float) -> None:
        run.reason, run.message = reason.value, message
        self.recorder.finish(run, Status.BLOCKED, now)

    def wait(self, run: Run, why: str, now: float) -> None:
        self.recorder.changed(run)
        if why and (run.gathered == 1 or run.stage is not Stage.GATHERING):
            self.recorder.step(run, Step(now, StepKind.GUARD, why))

    def ask(self, run: Run, now: float) -> None:
        if live := self.rules.get(run.rule):
            live.fix_work(run, self._writer)
        self.recorder.move(run, Status.AWAITING_APPROVAL)
        subject = ", ".join(call["tool"] for call in run.asks) if run.asks else "risk: high"
        data = {"calls": run.asks} if run.asks else {}
        self.recorder.step(run, Step(now, StepKind.APPROVAL, f"{subject} waits for the owner", None, data))
        log.warning("run.awaiting_approval", rule=run.rule, run=run.id, hint=f"reactor approve {run.id}")

    def replace(self, run: Run, now: float) -> None:
        self.performer.cancel(run, "a newer event replaced it (guards.overlap: replace)", now)

    def once_stored(self, step: Callable[[float], None]) -> None:
        self.performer.once_stored(step)

    def cool(self, rule: str, lane: str, started: float | None) -> None:
        state_map = self.state_store.state_map(Namespace.COOLDOWNS, rule)
        if started is None:
            state_map.remove(lane)
        else:
            state_map.put(lane, started)

    def _store_spend(self, day: str, rule: str, spend: Spend) -> None:
        self._writer.put(SPEND, (day, rule), (spend.runs, spend.tokens, spend.cost))
