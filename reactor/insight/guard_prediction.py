"""Predicts what the guards would do with a match now, by asking a new dispatcher with a copy of the state."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from typing_extensions import TypedDict

from conditions.matcher import Decision
from executor.guards.dispatcher import WAITS_FOR_EARLIER_RUN, Dispatcher
from executor.guards.ledger import DAEMON, Ledger
from executor.guards.policy import QueueEntry, Reason, Stage
from reactor.engine.events.matches import match_traits
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.insight.samples import Sampler
from reactor.insight.views import Timestamp
from reactor.insight.waits import lifts_at
from reactor_core.clock import rfc3339
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue


class GuardOutcome(StrEnum):
    """What the guards do with a match."""

    START = "start"
    WAIT = "wait"
    ASK = "ask"
    BLOCK = "block"


class GuardsView(TypedDict):
    """What the guards would do with a match now, and when they would let it through."""

    outcome: GuardOutcome
    reason: Reason | None
    message: str
    lifts_at: Timestamp | None


@dataclass(frozen=True, slots=True)
class GuardPrediction:
    """What the guards would do, why, and when they would let the match through."""

    outcome: GuardOutcome
    message: str
    reason: Reason | None = None
    lifts_at: float | None = None

    def as_json(self) -> GuardsView:
        return {
            "outcome": self.outcome,
            "reason": self.reason,
            "message": self.message,
            "lifts_at": None if self.lifts_at is None else rfc3339(self.lifts_at),
        }


class _OutcomeListener:
    """A dispatcher's listener that keeps the last thing it is told about one entry."""

    def __init__(self, entry: QueueEntry) -> None:
        self._entry = entry
        self.outcome, self.message = GuardOutcome.WAIT, WAITS_FOR_EARLIER_RUN
        self.reason: Reason | None = None

    def on_start(self, entry: QueueEntry, now: float) -> None:
        self._record(entry, GuardOutcome.START, "it would start at once")

    def on_block(self, entry: QueueEntry, reason: Reason, message: str, now: float) -> None:
        self._record(entry, GuardOutcome.BLOCK, message, reason)

    def on_wait(self, entry: QueueEntry, why: str, now: float) -> None:
        self._record(entry, GuardOutcome.WAIT, why or self.message)

    def on_ask(self, entry: QueueEntry, now: float) -> None:
        self._record(entry, GuardOutcome.ASK, "risk: high waits for the owner's approval")

    def on_replace(self, entry: QueueEntry, now: float) -> None:
        pass

    def when_stored(self, callback: Callable[[float], None]) -> None:
        pass

    def on_cooldown(self, rule: str, lane: str, started: float | None) -> None:
        pass

    def on_outage(self, rule: str, text: str | None, now: float) -> None:
        pass

    def _record(
        self, entry: QueueEntry, outcome: GuardOutcome, message: str, reason: Reason | None = None
    ) -> None:
        if entry is self._entry:
            self.outcome, self.message, self.reason = outcome, message, reason


def predict_guards(
    runs: RunManager, limits: Limits, live: LiveRule, *, entity: str, decision: Decision, now: float
) -> GuardPrediction:
    if problem := runs.backlog_problem(live.name):
        return GuardPrediction(GuardOutcome.BLOCK, problem, Reason.OVERLAP)
    key, recurs, clearing = match_traits(live, entity, decision, recurs=Sampler(live).recurs)
    queue = runs.queues[live.name]
    entry = QueueEntry(live.name, now, lane=key, entity=entity, recurs=recurs, clearing=clearing)
    if live.for_each and not (recurs and key in queue.lanes and not live.policy.guards.overlap):
        entry.recurs, entry.never_skip = False, True
    ledger, listener = Ledger(runs.ledger.zone, runs.ledger.daemon_budget), _OutcomeListener(entry)
    for account in (live.name, DAEMON):
        ledger.restore(ledger.day(now), account, copy(runs.ledger.spent(account, now)))
    dispatcher = Dispatcher(listener, ledger, TimerQueue(), limits)
    dispatcher.suspend()
    dispatcher.configure(live.name, live.policy, now)
    dispatcher.queues[live.name].outage = copy(queue.outage)
    dispatcher.queues[live.name].requested_waits = queue.requested_waits
    if key in queue.cooldowns:
        dispatcher.queues[live.name].cooldowns[key] = queue.cooldowns[key]
    if lane := queue.lanes.get(key):
        dispatcher.queues[live.name].lane(key).awaiting_approval.update(islice(lane.awaiting_approval, 1))
        for stage, entries in ((Stage.RUNNING, lane.active), (Stage.WAITING, lane.waiting)):
            for other in islice(entries, 1):
                stand_in = QueueEntry(live.name, other.created, key, other.entity, stage=stage)
                stand_in.approved, stand_in.never_skip = other.approved, other.never_skip
                dispatcher.restore(stand_in)
    dispatcher.submit(entry, now)
    dispatcher.resume(now)
    held = listener.outcome in (GuardOutcome.WAIT, GuardOutcome.BLOCK)
    until = entry.due if entry.stage is Stage.GATHERING else lifts_at(runs, live, key, now)
    return GuardPrediction(listener.outcome, listener.message, listener.reason, until if held else None)
