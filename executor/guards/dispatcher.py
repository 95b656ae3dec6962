"""The one path through the guards: gathering, approval, active hours, cooldown, overlap, budget, slot.

It reads no clock and does no I/O. Whoever drives it passes `now`, calls `pump` after a change,
and hears every decision through a `Listener`.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Generic, Protocol, TypeVar

from executor.guards.config import Overlap
from executor.guards.delays import Delay, begin_cooldown, delay_of
from executor.guards.ledger import Ledger
from executor.guards.policy import Policy, QueueEntry, Reason, Stage
from executor.guards.queue import Lane, RuleQueue, T, yields
from executor.guards.slots import Slots
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue

T_contra = TypeVar("T_contra", bound=QueueEntry, contravariant=True)
_DAEMON_BACKLOGS = 5  # All rules together may keep this many times one rule's backlog.


class Listener(Protocol[T_contra]):
    def start(self, ticket: T_contra, now: float) -> None: ...

    def block(self, ticket: T_contra, reason: Reason, message: str, now: float) -> None: ...

    def wait(self, ticket: T_contra, why: str, now: float) -> None: ...

    def ask(self, ticket: T_contra, now: float) -> None: ...

    def replace(self, ticket: T_contra, now: float) -> None:
        """The ticket has started, and must be cancelled for a newer one."""

    def once_stored(self, step: Callable[[float], None]) -> None:
        """For what cannot be undone: a delivery that the disk refuses must displace nothing."""

    def cool(self, rule: str, lane: str, started: float | None) -> None:
        """A lane's cooldown began, or with None no longer matters."""


class Dispatcher(Generic[T]):
    def __init__(
        self, listener: Listener[T], ledger: Ledger, timer_queue: TimerQueue, limits: Limits
    ) -> None:
        self.gates: defaultdict[str, RuleQueue[T]] = defaultdict(RuleQueue)
        self.draining = False
        self._listener = listener
        self._ledger = ledger
        self._timer_queue = timer_queue
        self._limits = limits
        self._slots: Slots[T] = Slots(limits.runs, limits.agents)
        self._count = self.waiting_size = 0

    def configure(self, rule: str, policy: Policy | None, *, paused: bool = False) -> None:
        gate = self.gates[rule]
        gate.policy, gate.paused = policy, paused
        for lane in gate.lanes.values():
            self._look_again(gate, lane)

    def backlog_problem(self, rule: str) -> str | None:
        gate, runs, size = self.gates[rule], self._limits.waiting_runs, self._limits.waiting_size
        if len(gate.tickets) >= runs or self._count >= _DAEMON_BACKLOGS * runs:
            return f"too many runs wait (limits.waiting_runs is {runs:,} a rule, five times that in all)"
        if gate.size >= size or self.waiting_size >= _DAEMON_BACKLOGS * size:
            return f"the waiting events are too large (limits.waiting_size is {size:,} bytes a rule)"
        return None

    def submit(self, ticket: T, now: float) -> None:
        """Takes a new match of a configured rule."""
        gate = self._enter(ticket)
        guards = _policy(gate).guards
        if (guards.debounce or guards.batch) and yields(ticket) and not ticket.manual:
            ticket.recurs = False
            self._gather(gate, ticket, now)
            return
        if ticket.clearing and (begun := self.gathering(ticket.rule, ticket.lane, ticket.entity)):
            self._admit(gate, begun, now)  # The end of an edge must not pass its start.
        self._admit(gate, ticket, now)

    def gathering(self, rule: str, lane: str, entity: str) -> T | None:
        """The ticket that a new match should join, under debounce or batch."""
        gate = self.gates[rule]
        guards = _policy(gate).guards
        if not (guards.debounce or guards.batch):
            return None
        return gate.gathering.get(entity if guards.debounce else lane)

    def extend(self, ticket: T, growth: int, now: float) -> None:
        """Another match has joined a gathering ticket."""
        gate = self.gates[ticket.rule]
        ticket.gathered += 1
        ticket.size += growth
        gate.size += growth
        self.waiting_size += growth
        self._gather(gate, ticket, now)

    def restore(self, ticket: T) -> None:
        """Puts a stored ticket back at its stage. A running one is then passed to `rest`, `ask` or `drop`."""
        gate = self._enter(ticket)
        if ticket.stage is Stage.HANDED_OFF:
            return
        lane = gate.lane(ticket.lane)
        if ticket.stage is Stage.WAITING:
            lane.join(ticket, first=ticket.resumes)
            self._look_again(gate, lane)
        elif ticket.stage is Stage.AWAITING_APPROVAL:
            lane.asking += 1
        elif ticket.stage is Stage.GATHERING:
            by_lane = gate.policy and gate.policy.guards.batch
            gate.gathering[ticket.lane if by_lane else ticket.entity] = ticket
        else:
            lane.holders.add(ticket)
        if ticket.stage not in (Stage.WAITING, Stage.RUNNING):
            self._set_stage(ticket, ticket.stage, ticket.due)

    def ask(self, ticket: T, now: float) -> None:
        """Sets the ticket aside until `approve`, `block` or its time-out."""
        gate = self.gates[ticket.rule]
        self._vacate(gate, ticket)
        gate.lane(ticket.lane).asking += 1
        ticket.approved = ticket.recurs = False
        self._set_stage(ticket, Stage.AWAITING_APPROVAL, now + _policy(gate).guards.approval_timeout)
        self._listener.ask(ticket, now)

    def approve(self, ticket: T, now: float) -> None:
        gate = self.gates[ticket.rule]
        self._vacate(gate, ticket)
        ticket.approved = ticket.insists = True
        self._join(gate, ticket)

    def rest(self, ticket: T, until: float) -> None:
        """Frees the slot of a ticket that will have another attempt."""
        self._slots.release(self.gates[ticket.rule], ticket)
        ticket.resumes, ticket.recurs = True, False
        self._set_stage(ticket, Stage.BACKOFF, until)

    def set_aside(self, ticket: T) -> None:
        """Until `take_back`, `block` or `drop`."""
        self._vacate(self.gates[ticket.rule], ticket)
        ticket.stage, ticket.resumes = Stage.HANDED_OFF, True

    def take_back(self, ticket: T) -> None:
        self._join(self.gates[ticket.rule], ticket)

    def block(self, ticket: T, reason: Reason, message: str, now: float) -> None:
        self.drop(ticket)
        self._listener.block(ticket, reason, message, now)

    def drop(self, ticket: T) -> None:
        """Forgets a ticket at any stage."""
        gate = self.gates[ticket.rule]
        if ticket in gate.tickets:
            del gate.tickets[ticket]
            gate.size -= ticket.size
            self.waiting_size -= ticket.size
            self._count -= 1
            self._vacate(gate, ticket)
        ticket.stage = Stage.DONE

    def refund(self, ticket: T, started: float) -> None:
        """Takes back what a start cost, for an attempt that never came to any work."""
        self._ledger.count_run(ticket.rule, started, -1)
        gate = self.gates[ticket.rule]
        if gate.starts.get(ticket.lane) == started:
            del gate.starts[ticket.lane]
            self._listener.cool(ticket.rule, ticket.lane, None)

    def pump(self, now: float) -> None:
        """Starts all that may start."""
        while not self.draining and (gate := self._slots.next_gate()):
            lane = gate.ready.popitem(last=False)[0]
            if ticket := lane.first(paused=gate.paused):
                self._consider(gate, lane, ticket, now)
            self._slots.want(gate)

    def _enter(self, ticket: T) -> RuleQueue[T]:
        gate = self.gates[ticket.rule]
        gate.tickets[ticket] = None
        gate.size += ticket.size
        self.waiting_size += ticket.size
        self._count += 1
        return gate

    def _gather(self, gate: RuleQueue[T], ticket: T, now: float) -> None:
        debounce, batch = _policy(gate).guards.debounce, _policy(gate).guards.batch
        if debounce:
            gate.gathering[ticket.entity] = ticket
            self._set_stage(ticket, Stage.GATHERING, debounce.due(ticket.created, now))
        elif batch and ticket.gathered < batch.size and ticket.size < self._limits.body_size:
            gate.gathering[ticket.lane] = ticket
            self._set_stage(ticket, Stage.GATHERING, ticket.created + batch.wait)
        else:
            self._admit(gate, ticket, now)
            return
        self._listener.wait(ticket, f"{'debounce' if debounce else 'batch'}: waits for more events", now)

    def _admit(self, gate: RuleQueue[T], ticket: T, now: float) -> None:
        if ticket.stage is Stage.GATHERING:
            self._vacate(gate, ticket)
        policy, lane = _policy(gate), gate.lane(ticket.lane)
        overlap = policy.overlap(ticket)
        delay = self._delay(gate, ticket, now)
        busy = lane.holders or lane.waiting or (ticket.recurs and lane.asking)
        if delay and delay.skip:
            self.block(ticket, delay.skip, delay.why, now)
        elif busy and overlap is Overlap.SKIP:
            message = "an earlier run has not finished; set guards.overlap: queue to wait for it"
            self.block(ticket, Reason.OVERLAP, message, now)
        elif policy.needs_approval and not ticket.approved:
            self.ask(ticket, now)
        else:
            older = lane.newest.get(ticket.entity) if yields(ticket) else None
            self._join(gate, ticket)
            if older and (overlap in (Overlap.LATEST, Overlap.REPLACE) or _defers(gate, lane, now)):
                self._listener.once_stored(partial(self._supersede, older, ticket))
            if overlap is Overlap.REPLACE and not delay:
                self._listener.once_stored(partial(self._replace, gate, lane, ticket))
            behind = lane.holders and overlap is not Overlap.PARALLEL
            # The first in line hears of its delay when it is considered.
            why = delay.why if delay and len(lane.waiting) > 1 else _BEHIND if behind else ""
            self._listener.wait(ticket, why, now)

    def _consider(self, gate: RuleQueue[T], lane: Lane[T], ticket: T, now: float) -> None:
        policy = _policy(gate)
        behind = (
            bool(lane.holders)
            and ticket not in lane.holders
            and policy.overlap(ticket) is not Overlap.PARALLEL
        )
        if behind and policy.overlap(ticket) is not Overlap.REPLACE:
            return
        if (delay := self._delay(gate, ticket, now)) and delay.skip:
            self.block(ticket, delay.skip, delay.why, now)
        elif delay:
            if not (lane.timer and lane.timer.callback and lane.timer.due == delay.until):
                self._timer_queue.cancel(lane.timer)
                lane.timer = self._timer_queue.add(delay.until, partial(self._wake_lane, gate, lane))
                self._listener.wait(ticket, delay.why, now)
            newest = lane.newest.get(ticket.entity, ticket)
            if newest is not ticket and _defers(gate, lane, now):
                self._listener.once_stored(partial(self._supersede, ticket, newest))
        elif behind:
            self._listener.once_stored(partial(self._replace, gate, lane, ticket))
        elif policy.needs_approval and not ticket.approved:
            self.ask(ticket, now)
        elif not ticket.parked and (refusal := self._ledger.refusal(policy, now)):
            self.block(ticket, Reason.BUDGET, refusal, now)
        else:
            self._start(gate, lane, ticket, now)

    def _delay(self, gate: RuleQueue[T], ticket: T, now: float) -> Delay | None:
        if gate.starts.get(ticket.lane, now) > now:  # The clock was set back.
            gate.starts[ticket.lane] = now
            self._listener.cool(ticket.rule, ticket.lane, now)
        return delay_of(gate, _policy(gate), ticket, self._ledger.zone, now)

    def _start(self, gate: RuleQueue[T], lane: Lane[T], ticket: T, now: float) -> None:
        policy = _policy(gate)
        lane.leave(ticket)
        lane.holders.add(ticket)
        ticket.stage = Stage.RUNNING
        self._slots.take(gate, ticket, agent=policy.runs_agent)
        if not ticket.parked:
            self._ledger.count_run(ticket.rule, now)
        if policy.guards.cooldown and not (ticket.resumes or ticket.clearing):
            begin_cooldown(gate, ticket.rule, lane.key, self._limits.keys, self._listener.cool, now)
        self._look_again(gate, lane)
        self._listener.start(ticket, now)

    def _supersede(self, older: T, newer: T, now: float) -> None:
        if older.stage is Stage.WAITING and yields(older) and newer.stage is not Stage.DONE:
            message = "a newer event took its place; retry it to run it as well"
            self.block(older, Reason.SUPERSEDED, message, now)

    def _replace(self, gate: RuleQueue[T], lane: Lane[T], ticket: T, now: float) -> None:
        """A run under way is spared if its successor could not start."""
        if ticket in lane.waiting and gate.policy and not self._ledger.refusal(gate.policy, now):
            for holder in [holder for holder in lane.holders if holder.entity == ticket.entity]:
                self._listener.replace(holder, now)

    def _join(self, gate: RuleQueue[T], ticket: T) -> None:
        lane = gate.lane(ticket.lane)
        ticket.stage = Stage.WAITING
        lane.join(ticket, first=ticket.resumes)
        self._look_again(gate, lane)

    def _vacate(self, gate: RuleQueue[T], ticket: T) -> None:
        """Takes the ticket out of whatever place it holds."""
        self._timer_queue.cancel(ticket.timer)
        self._slots.release(gate, ticket)
        if ticket.stage is Stage.GATHERING:
            for key in (ticket.entity, ticket.lane):
                if gate.gathering.get(key) is ticket:
                    del gate.gathering[key]
        if lane := gate.lanes.get(ticket.lane):
            lane.asking -= ticket.stage is Stage.AWAITING_APPROVAL
            lane.leave(ticket)
            lane.holders.discard(ticket)
            self._look_again(gate, lane)
            if lane.idle:
                self._timer_queue.cancel(lane.timer)
                del gate.lanes[lane.key]
        ticket.stage = Stage.WAITING

    def _look_again(self, gate: RuleQueue[T], lane: Lane[T]) -> None:
        if lane.waiting:
            gate.ready[lane] = None
            self._slots.want(gate)

    def _wake_lane(self, gate: RuleQueue[T], lane: Lane[T], now: float) -> None:
        self._look_again(gate, lane)
        self.pump(now)

    def _set_stage(self, ticket: T, stage: Stage, due: float) -> None:
        self._timer_queue.cancel(ticket.timer)
        ticket.stage, ticket.due = stage, due
        ticket.timer = self._timer_queue.add(due, partial(self._stage_ends, ticket))

    def _stage_ends(self, ticket: T, now: float) -> None:
        gate = self.gates[ticket.rule]
        if ticket.stage is Stage.AWAITING_APPROVAL:
            self.block(ticket, Reason.EXPIRED, "nobody approved it in time; retry it to be asked again", now)
        elif ticket.stage is Stage.BACKOFF:
            self._join(gate, ticket)
        elif gate.policy:
            self._admit(gate, ticket, now)
        else:
            self._vacate(gate, ticket)
            self._join(gate, ticket)
        self.pump(now)


_BEHIND = "overlap: waits for an earlier run"


def _defers(gate: RuleQueue[T], lane: Lane[T], now: float) -> bool:
    """Whether cooldown lets only the newest match wait. Every batch is wanted."""
    return gate.cools_until(lane.key, now) is not None and not _policy(gate).guards.batch


def _policy(gate: RuleQueue[T]) -> Policy:
    assert gate.policy is not None
    return gate.policy
