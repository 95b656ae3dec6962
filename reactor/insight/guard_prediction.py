"""What the guards would say to a match now. A dispatcher of its own is asked, on a copy of the live state."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from conditions.matcher import Decision, Signal
from executor.guards.dispatcher import Dispatcher
from executor.guards.ledger import DAEMON, Ledger
from executor.guards.policy import QueueEntry, Reason, Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import Core
from reactor_core.clock import rfc3339
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue


class Outcome(StrEnum):
    START = "start"
    WAIT = "wait"
    ASK = "ask"
    BLOCK = "block"


@dataclass(frozen=True, slots=True)
class GuardPrediction:
    outcome: Outcome
    message: str
    reason: Reason | None = None
    lifts_at: float | None = None

    def as_json(self) -> dict[str, Json]:
        return {
            "outcome": self.outcome.value,
            "reason": self.reason and self.reason.value,
            "message": self.message,
            "lifts_at": None if self.lifts_at is None else rfc3339(self.lifts_at),
        }


class _Hearing:
    """Listens for the last word on one ticket."""

    def __init__(self, ticket: QueueEntry) -> None:
        self._ticket = ticket
        self.outcome, self.message = Outcome.WAIT, "overlap: waits for an earlier run"
        self.reason: Reason | None = None

    def start(self, ticket: QueueEntry, now: float) -> None:
        self._hear(ticket, Outcome.START, "it would start at once")

    def block(self, ticket: QueueEntry, reason: Reason, message: str, now: float) -> None:
        self._hear(ticket, Outcome.BLOCK, message, reason)

    def wait(self, ticket: QueueEntry, why: str, now: float) -> None:
        self._hear(ticket, Outcome.WAIT, why or self.message)

    def ask(self, ticket: QueueEntry, now: float) -> None:
        self._hear(ticket, Outcome.ASK, "risk: high waits for the owner's approval")

    def replace(self, ticket: QueueEntry, now: float) -> None:
        pass

    def once_stored(self, step: Callable[[float], None]) -> None:
        pass

    def cool(self, rule: str, lane: str, started: float | None) -> None:
        pass

    def _hear(self, ticket: QueueEntry, outcome: Outcome, message: str, reason: Reason | None = None) -> None:
        if ticket is self._ticket:
            self.outcome, self.message, self.reason = outcome, message, reason


def ruling(
    core: Core, limits: Limits, live: LiveRule, entity: str, decision: Decision, recurs: bool, now: float
) -> GuardPrediction:
    if problem := core.dispatcher.backlog_problem(live.name):
        return GuardPrediction(Outcome.BLOCK, problem, Reason.OVERLAP)
    key, gate = entity if live.matcher.keyed else "", core.dispatcher.gates[live.name]
    ticket = QueueEntry(live.name, now, key, entity)
    ticket.recurs, ticket.clearing = recurs and not decision.one_time, decision.signal is Signal.CLEAR
    ledger, hearing = Ledger(core.ledger.zone, core.ledger.daemon_budget), _Hearing(ticket)
    for account in (live.name, DAEMON):
        ledger.restore(ledger.day(now), account, copy(core.ledger.spent(account, now)))
    dispatcher = Dispatcher(hearing, ledger, TimerQueue(), limits)
    dispatcher.configure(live.name, live.policy)
    if key in gate.starts:
        dispatcher.gates[live.name].starts[key] = gate.starts[key]
    if lane := gate.lanes.get(key):
        dispatcher.gates[live.name].lane(key).asking = lane.asking
        for stage, ahead in ((Stage.RUNNING, lane.holders), (Stage.WAITING, lane.waiting)):
            for other in islice(ahead, 1):
                stand_in = QueueEntry(live.name, other.created, key, other.entity, stage=stage)
                stand_in.approved, stand_in.insists = other.approved, other.insists
                dispatcher.restore(stand_in)
    dispatcher.submit(ticket, now)
    dispatcher.pump(now)
    held = hearing.outcome in (Outcome.WAIT, Outcome.BLOCK)
    until = ticket.due if ticket.stage is Stage.GATHERING else lifts_at(core, live, key, now)
    return GuardPrediction(hearing.outcome, hearing.message, hearing.reason, until if held else None)


def lifts_at(core: Core, live: LiveRule, lane: str, now: float) -> float | None:
    """When cooldown, active hours and budget are all out of the way. None if now, or never."""
    moment = core.dispatcher.gates[live.name].cools_until(lane, now) or now
    if core.ledger.refusal(live.policy, now):
        if Ledger(core.ledger.zone, core.ledger.daemon_budget).refusal(live.policy, now):
            return None  # A budget of 0 is no larger tomorrow.
        moment = max(moment, core.ledger.day_ends(now))
    if active := live.policy.guards.active:
        moment = active.opens(moment, core.ledger.zone)
    return moment if moment > now else None
