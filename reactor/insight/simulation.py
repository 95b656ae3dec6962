"""Runs one rule through the engine's own decider and guards, on a virtual clock.

Nothing is stored, logged or done.
"""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from conditions.matcher import Memory
from executor.guards.policy import Reason, Stage
from executor.spend import BudgetSpent, Price
from reactor.engine.events.decider import Decider, Subscribers
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.run import Run, RunInput
from reactor.insight.pacing import Steps
from reactor.settings import Settings
from reactor.store.event_reader import ReplayedEvent
from reactor.store.state import StateStore
from reactor.store.tables import Row, Table
from reactor_core.event import Json
from reactor_core.timers import TimerQueue
from reactor_core.trace import Step

_MAX_FIRINGS = 100


class Firing(NamedTuple):
    """The start of one simulated run."""

    time: float
    event: str | None
    """The label of the event that it carries; None if `for`, `count` or `silence` ran out."""
    entity: str
    clearing: bool


@dataclass(frozen=True, slots=True)
class TypicalRun:
    """What each simulated run is taken to need."""

    seconds: float = 0
    tokens: int = 0
    cost: float = 0


@dataclass(slots=True)
class SimulationCounts:
    """What has happened in a simulation so far."""

    events: int = 0
    runs: int = 0
    clears: int = 0
    """Those of the runs that are `on_clear`."""
    approvals: int = 0
    tokens: int = 0
    blocked: Counter[str] = field(default_factory=Counter)
    runs_by_day: Counter[str] = field(default_factory=Counter)
    fired: deque[Firing] = field(default_factory=lambda: deque(maxlen=_MAX_FIRINGS))
    """The latest ones."""


class _NullWriter:
    def put(self, table: Table, key: Row, values: Row | None) -> None:
        pass

    def request_commit(self) -> None:
        pass


class _LabelRecorder(Recorder):
    """A recorder that keeps only the label of each unfinished run's event."""

    keeps_history = False

    def __init__(self) -> None:
        super().__init__(_NullWriter())
        self.arriving: str | None = None
        self.labels: dict[Run, str | None] = {}

    def add(self, run: Run) -> None:
        self.labels[run] = self.arriving

    def set_events(self, run: Run, events: list[int]) -> None:
        self.add(run)

    def add_event(self, run: Run, event: int) -> None:
        self.add(run)

    def record_end(self, run: Run, last_input: RunInput | None, now: float) -> None:
        del self.labels[run]

    def changed(self, run: Run) -> None:
        pass

    def add_step(self, run: Run, step: Step) -> None:
        pass

    def put_parts(self, run: Run, parts: Mapping[str, Json]) -> None:
        pass


class Simulation(RunManager):
    """A `RunManager` that only counts. Every run succeeds, and every approval is given at once."""

    def __init__(
        self,
        live: LiveRule,
        settings: Settings,
        *,
        typical: TypicalRun | None = None,
        on_firing: Callable[[Firing], None] | None = None,
    ) -> None:
        writer, limits = _NullWriter(), settings.limits
        self._label_recorder = _LabelRecorder()
        state_store, self.timer_queue = StateStore(writer), TimerQueue()
        super().__init__(
            writer=writer,
            recorder=self._label_recorder,
            state_store=state_store,
            timer_queue=self.timer_queue,
            limits=limits,
            zone=settings.zone(),
            budget=settings.budget,
        )
        self.decider = Decider(writer, state_store, self, self.timer_queue, limits)
        self.live = self.rules[live.name] = copy(live)
        self.live.timers, self.live.last_decided = {}, None
        self.tally = SimulationCounts()
        self.began: float | None = None
        self.now = 0.0
        self._typical = typical or TypicalRun()
        self._on_firing = on_firing
        self._audiences = (Subscribers(""),)
        self._audiences[0].index.add(self.live, live.matcher)
        self._pending: deque[Callable[[float], None]] = deque()
        self.configure(live.name, live.policy, self.now)

    @property
    def waiting(self) -> int:
        queue = self.queues[self.live.name]
        return len(queue.entries) - queue.running

    def memory(self, entity: str) -> Memory | None:
        return self.decider.memory(self.live).get(entity)

    def go_live(self, now: float) -> None:
        self.began = self.now = now
        self.decider.arm(self.live, now)

    def receive(self, arrival: ReplayedEvent) -> Steps:
        if self.began is None:
            self.go_live(arrival.time)
        if self.timer_queue.next_due() is not None:
            yield from self.advance(arrival.time)
        self.now = arrival.time
        self.tally.events += 1
        self._label_recorder.arriving = arrival.label
        self.decider.process(arrival.reading, "", self._audiences, self.now)
        self._label_recorder.arriving = None
        yield
        while self._pending:
            self._pending.popleft()(self.now)
            yield

    def advance(self, until: float) -> Steps:
        while self._pending or ((due := self.timer_queue.next_due()) is not None and due <= until):
            if self._pending:
                self._pending.popleft()(self.now)
            else:
                self.now = max(self.now, due or 0)
                self.timer_queue.run_next(self.now)
            yield

    def drain(self) -> Steps:
        """Lets waiting runs start. What followed the last event is unknown, so no condition's timer fires."""
        self.decider.disarm(self.live)
        return self.advance(float("inf"))

    def on_start(self, run: Run, now: float) -> None:
        if self._typical.tokens and not run.clearing and (refusal := self._charge(run, now)):
            self._pending.append(partial(self._refuse, run, refusal))
            return
        tally, firing = self.tally, Firing(now, self._label_recorder.labels[run], run.entity, run.clearing)
        tally.runs += 1
        tally.clears += run.clearing
        tally.runs_by_day[self.ledger.day(now)] += 1
        tally.fired.append(firing)
        if self._on_firing:
            self._on_firing(firing)
        if self._typical.seconds:
            self.timer_queue.add(now + self._typical.seconds, partial(self._end, run))
        else:
            self._pending.append(partial(self._end, run))

    def when_stored(self, callback: Callable[[float], None]) -> None:
        callback(self.now)

    def on_replace(self, run: Run, now: float) -> None:
        self._pending.append(partial(self._end, run))

    def on_block(self, run: Run, reason: Reason, message: str, now: float) -> None:
        self.tally.blocked[reason.value] += 1
        self._label_recorder.record_end(run, None, now)

    def on_ask(self, run: Run, now: float) -> None:
        self.tally.approvals += 1
        self._pending.append(partial(self._dispatcher.approve, run))

    def on_wait(self, run: Run, why: str, now: float) -> None:
        pass

    def _charge(self, run: Run, now: float) -> str | None:
        """Spends a typical run's tokens as one request, or says which budget is short."""
        policy, typical = self.live.policy, self._typical
        tokens = min(typical.tokens, policy.budget.tokens_per_run or typical.tokens)
        price = typical.cost / typical.tokens * 1_000_000
        try:
            held = self.ledger.reserve(policy, run.spend, tokens, 0, Price(input=price, output=0), now)
        except BudgetSpent as spent:
            return str(spent)
        assert held is not None, "nothing else is ever held"
        self.ledger.settle(run.rule, run.spend, held, None)
        self.tally.tokens += tokens
        return None

    def _refuse(self, run: Run, message: str, now: float) -> None:
        if not self.defer_for_budget(run, message, now):
            self._dispatcher.refund(run, now)
            self.block(run, Reason.BUDGET, message, now)

    def _end(self, run: Run, now: float) -> None:
        if run.stage is Stage.RUNNING:
            self._label_recorder.record_end(run, None, now)
            self._dispatcher.finish(run, now)
