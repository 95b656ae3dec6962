"""The one path through the guards: gathering, approval, active hours, cooldown, outage, overlap, budget.

The dispatcher reads no clock and does no I/O. Each method that may let a match start takes the time,
and starts all that can start before it returns. A `Listener` is told of every decision.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Generic

from executor.guards.backlog import Backlog
from executor.guards.config import Overlap
from executor.guards.delays import Delay, Guard, begin_cooldown, budget_delay, delay_of, outage_delay
from executor.guards.ledger import Ledger
from executor.guards.listener import Listener
from executor.guards.outage_monitor import OutageMonitor
from executor.guards.policy import Policy, Reason, Stage, StartKind
from executor.guards.queue import Lane, RuleQueue, T
from executor.guards.slots import Slots
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue

WAITS_FOR_EARLIER_RUN = "overlap: waits for an earlier run"


class Dispatcher(Generic[T]):
    """Decides for each match whether it starts, waits, needs approval or is blocked."""

    def __init__(
        self, listener: Listener[T], ledger: Ledger, timer_queue: TimerQueue, limits: Limits
    ) -> None:
        self.queues: defaultdict[str, RuleQueue[T]] = defaultdict(RuleQueue)
        self.suspended = False
        self.backlog: Backlog[T] = Backlog(limits)
        self._listener = listener
        self._ledger = ledger
        self._timer_queue = timer_queue
        self._limits = limits
        self._slots: Slots[T] = Slots(limits.runs, limits.agents)
        self._outages = OutageMonitor(self.queues, self._slots, listener)
        self.note_failure, self.note_answer = self._outages.note_failure, self._outages.note_answer
        self._dispatching = False

    def suspend(self) -> None:
        """Starts nothing until `resume`."""
        self.suspended = True

    def resume(self, now: float) -> None:
        self.suspended = False
        self._dispatch(now)

    def configure(self, rule: str, policy: Policy | None, now: float, *, paused: bool = False) -> None:
        """Sets a rule's guards. With None the rule is not served, and its entries keep their places."""
        queue = self.queues[rule]
        before, queue.policy, queue.paused = queue.policy, policy, paused
        if policy is not before:  # An edit may have mended the target, or named another.
            queue.requested_waits = None
            self._outages.end(rule, now)
        if queue.gathering and policy and not (before and _gathers_alike(before, policy)):
            queue.gathering.clear()
            for entry in [each for each in queue.entries if each.stage is Stage.GATHERING]:
                self._gather(queue, entry, now)
        if queue.lanes:
            self._slots.mark_all_ready(queue)
            self._dispatch(now)

    def rename(self, old: str, new: str) -> None:
        """Gives a rule's queue to a name that has no entries."""
        queue = self.queues[new] = self.queues.pop(old, RuleQueue())
        for entry in queue.entries:
            entry.rule = new

    def shift(self, seconds: float, now: float) -> None:
        """Keeps the length of each wait, for a clock that has jumped. The timers have moved already."""
        for rule, queue in self.queues.items():
            queue.shift(seconds)
            for lane, started in queue.cooldowns.items():
                self._listener.on_cooldown(rule, lane, started)
            self._slots.mark_all_ready(queue)  # Active hours go by the new time.
        self._dispatch(now)

    def backlog_problem(self, rule: str) -> str | None:
        """Why the rule can take no more matches, if too many wait."""
        return self.backlog.problem(self.queues[rule])

    def submit(self, entry: T, now: float) -> None:
        """Takes a new match of a configured rule."""
        queue = self._add(entry)
        guards = _policy(queue).guards
        if entry.manual and queue.outage and queue.outage.until > now:
            queue.outage.until = now  # The person may know that the target is back, so it is tried at once.
            self._slots.mark_all_ready(queue)
        if entry.recurs and queue.paused:
            self._block(entry, Reason.PAUSED, "the rule is paused, and this match will come again", now)
        elif (guards.debounce or guards.batch) and entry.can_be_superseded and not entry.manual:
            entry.recurs = False
            self._gather(queue, entry, now)
        else:
            if entry.clearing and (begun := self.gathering(entry.rule, entry.lane, entry.entity)):
                self._admit(queue, begun, now)  # The end of an edge must not run before its start.
            if self._starts_at_once(queue, entry, now):
                self._start(queue, queue.lane(entry.lane), entry, now)
                return
            self._admit(queue, entry, now)
        self._dispatch(now)

    def gathering(self, rule: str, lane: str, entity: str) -> T | None:
        """The entry that a new match should join, under debounce or batch."""
        return self.queues[rule].gathering_for(lane, entity)

    def extend(self, entry: T, growth: int, now: float) -> None:
        """Counts another match, of `growth` more bytes, in a gathering entry."""
        queue = self.queues[entry.rule]
        entry.gathered += 1
        self.backlog.grow(queue, entry, growth)
        self._gather(queue, entry, now)
        self._dispatch(now)

    def end_match(self, rule: str, lane: str, entity: str) -> None:
        """An edge has ended. What would still ask the owner to start its work is withdrawn."""
        for entry in self.queues[rule].unapproved(lane, entity):
            self._when_stored(partial(self._withdraw, entry, entry.gathered))

    def restore(self, entry: T) -> None:
        """Puts a stored entry back at its stage, while the dispatcher is suspended."""
        assert self.suspended
        queue = self._add(entry)
        if entry.stage is Stage.HANDED_OFF:
            return
        lane = queue.lane(entry.lane)
        if entry.stage is Stage.WAITING:
            self._enqueue(queue, entry)
        elif entry.stage is Stage.AWAITING_APPROVAL:
            lane.awaiting_approval.add(entry)
        elif entry.stage is Stage.GATHERING:
            by_lane = queue.policy and queue.policy.guards.batch
            queue.gathering[entry.lane if by_lane else entry.entity] = entry
        else:
            lane.active.add(entry)
        if entry.stage not in (Stage.WAITING, Stage.RUNNING):
            self._set_timed_stage(entry, entry.stage, entry.due)

    def ask_to_continue(self, entry: T, now: float) -> None:
        """Has a running entry wait for an approval, after which the same attempt goes on."""
        entry.next_start = StartKind.CONTINUE
        self._ask(self.queues[entry.rule], entry, now)
        self._dispatch(now)

    def approve(self, entry: T, now: float) -> None:
        queue = self.queues[entry.rule]
        self._release(queue, entry)
        entry.approved = entry.never_skip = True
        self._enqueue(queue, entry)
        self._dispatch(now)

    def retry_later(self, entry: T, until: float, now: float, *, ask_again: bool = False) -> None:
        """Frees the slot of an entry that will have another attempt."""
        entry.approved = entry.approved and not ask_again
        entry.retries += 1
        self._delay_start(entry, Stage.BACKOFF, StartKind.RETRY, until, now)

    def postpone(self, entry: T, until: float, now: float, *, despite_pause: bool = False) -> None:
        """Frees the slot of an entry whose attempt will go on later."""
        entry.manual = entry.manual or despite_pause
        self._delay_start(entry, Stage.POSTPONED, StartKind.CONTINUE, until, now)

    def hand_off(self, entry: T, now: float) -> None:
        """Frees the lane and the slot of a running entry, until `take_back`."""
        self._release(self.queues[entry.rule], entry)
        entry.stage, entry.next_start = Stage.HANDED_OFF, StartKind.CONTINUE
        self._dispatch(now)

    def take_back(self, entry: T, now: float) -> None:
        self._enqueue(self.queues[entry.rule], entry)
        self._dispatch(now)

    def block(self, entry: T, reason: Reason, message: str, now: float) -> None:
        self._block(entry, reason, message, now)
        self._dispatch(now)

    def finish(self, entry: T, now: float) -> None:
        """Forgets an entry at any stage."""
        self._remove(entry)
        self._dispatch(now)

    def refund(self, entry: T, started: float) -> None:
        """Takes back the budget and cooldown of a start that did no work. The entry still has to end."""
        if entry.counts_as_run:
            self._ledger.count_run(entry.rule, started, -1)
        queue = self.queues[entry.rule]
        if queue.cooldowns.get(entry.lane) == started:
            del queue.cooldowns[entry.lane]
            self._listener.on_cooldown(entry.rule, entry.lane, None)

    def _dispatch(self, now: float) -> None:
        """Starts all that may start. A call from within a listener leaves that to the outer one."""
        if self._dispatching:
            return
        self._dispatching = True
        try:
            while not self.suspended and (queue := self._slots.next_queue()):
                lane = queue.ready.popitem(last=False)[0]
                if entry := lane.first(paused=queue.paused):
                    self._try_start(queue, lane, entry, now)
                self._slots.request(queue)
        finally:
            self._dispatching = False

    def _starts_at_once(self, queue: RuleQueue[T], entry: T, now: float) -> bool:
        """Whether nothing is ahead of a new entry and no guard objects, so that it need not be queued."""
        policy, lane = _policy(queue), queue.lanes.get(entry.lane)
        if self.suspended or self._dispatching or queue.paused or policy.must_ask(entry):
            return False
        if lane and (lane.waiting or policy.guards.overlap is not Overlap.PARALLEL):
            return False
        return self._slots.has_room(busy=queue.running > 0, agent=policy.runs_agent) and not (
            self._delay(queue, entry, now) or budget_delay(self._ledger, policy, entry, now)
        )

    def _gather(self, queue: RuleQueue[T], entry: T, now: float) -> None:
        debounce, batch = _policy(queue).guards.debounce, _policy(queue).guards.batch
        began = min(entry.created + entry.clock_shift, now)
        if debounce:
            queue.gathering[entry.entity] = entry
            self._set_timed_stage(entry, Stage.GATHERING, debounce.due(began, now))
        elif batch and entry.gathered < batch.size and entry.size < self._limits.body_size:
            queue.gathering[entry.lane] = entry
            self._set_timed_stage(entry, Stage.GATHERING, began + batch.wait)
        else:
            self._admit(queue, entry, now)
            return
        self._listener.on_wait(entry, f"{'debounce' if debounce else 'batch'}: waits for more events", now)

    def _admit(self, queue: RuleQueue[T], entry: T, now: float) -> None:
        """The guards that judge a match when it arrives. It is skipped, asked about, or queued."""
        if entry.stage is Stage.GATHERING:
            self._release(queue, entry)
        policy, lane = _policy(queue), queue.lane(entry.lane)
        overlap = policy.overlap(entry)
        delay = self._delay(queue, entry, now)
        busy = lane.active or lane.waiting or (entry.recurs and lane.awaiting_approval)
        if delay and delay.skip:
            self._block(entry, delay.skip, delay.why, now)
        elif busy and overlap is Overlap.SKIP:
            message = "an earlier run has not finished; set guards.overlap: queue to wait for it"
            self._block(entry, Reason.OVERLAP, message, now)
        elif policy.must_ask(entry):
            self._ask(queue, entry, now)
        else:
            older = lane.newest.get(entry.entity) if entry.can_be_superseded else None
            self._enqueue(queue, entry)
            if delay and len(lane.waiting) > 1:  # The first in the queue is told in `_try_start`.
                why = delay.why
            else:
                why = WAITS_FOR_EARLIER_RUN if lane.active and overlap is not Overlap.PARALLEL else ""
            self._listener.on_wait(entry, why, now)
            if older and (overlap in (Overlap.LATEST, Overlap.REPLACE) or _keeps_newest(queue, lane, now)):
                self._when_stored(partial(self._supersede, older, entry))
            if overlap is Overlap.REPLACE and not delay:
                self._when_stored(partial(self._replace, queue, lane, entry))

    def _try_start(self, queue: RuleQueue[T], lane: Lane[T], entry: T, now: float) -> None:
        """The guards that judge the first entry of a lane when a slot is free."""
        policy = _policy(queue)
        behind = (
            bool(lane.active) and entry not in lane.active and policy.overlap(entry) is not Overlap.PARALLEL
        )
        if behind and policy.overlap(entry) is not Overlap.REPLACE:
            if queue.outage and (delay := outage_delay(queue, policy, entry, now)):
                self._outages.report(queue, entry, delay, now)
            return
        if delay := self._delay(queue, entry, now):
            self._hold(queue, lane, entry, delay, now)
        elif behind:
            self._when_stored(partial(self._replace, queue, lane, entry))
        elif policy.must_ask(entry):
            self._ask(queue, entry, now)
        elif delay := budget_delay(self._ledger, policy, entry, now):
            self._hold(queue, lane, entry, delay, now)
        else:
            self._start(queue, lane, entry, now)

    def _hold(self, queue: RuleQueue[T], lane: Lane[T], entry: T, delay: Delay, now: float) -> None:
        """Skips the first entry of a lane, or has the lane wait."""
        if delay.skip:
            self._block(entry, delay.skip, delay.why, now)
            return
        if not (lane.timer and lane.timer.callback and lane.timer.due == delay.until):
            # In an outage only once, or each try would add a step to a trace of every lane.
            if not (delay.guard is Guard.OUTAGE and lane.timer):
                self._listener.on_wait(entry, delay.why, now)
            self._timer_queue.cancel(lane.timer)
            lane.timer = self._timer_queue.add(delay.until, partial(self._delay_ends, queue, lane))
        if delay.guard is Guard.OUTAGE:
            self._outages.report(queue, entry, delay, now)
        newest = lane.newest.get(entry.entity, entry)
        if newest is not entry and _keeps_newest(queue, lane, now):
            self._when_stored(partial(self._supersede, entry, newest))

    def _delay(self, queue: RuleQueue[T], entry: T, now: float) -> Delay | None:
        if queue.cooldowns.get(entry.lane, now) > now:  # The clock was set back.
            queue.cooldowns[entry.lane] = now
            self._listener.on_cooldown(entry.rule, entry.lane, now)
        return delay_of(queue, _policy(queue), entry, self._ledger.zone, now)

    def _start(self, queue: RuleQueue[T], lane: Lane[T], entry: T, now: float) -> None:
        policy = _policy(queue)
        lane.leave(entry)
        lane.active.add(entry)
        entry.stage = Stage.RUNNING
        self._slots.take(queue, entry, agent=policy.runs_agent)
        if entry.counts_as_run:
            self._ledger.count_run(entry.rule, now)
        if queue.outage and queue.outage.slows(lane.key) and not entry.continues_attempt:
            queue.outage.add_start(policy.retry_delay, now)
        if policy.guards.cooldown and not (entry.has_started or entry.clearing):
            begin_cooldown(queue, entry.rule, lane.key, self._limits.keys, self._listener.on_cooldown, now)
        self._slots.mark_ready(queue, lane)
        self._listener.on_start(entry, now)

    def _ask(self, queue: RuleQueue[T], entry: T, now: float) -> None:
        self._release(queue, entry)
        queue.lane(entry.lane).awaiting_approval.add(entry)
        entry.approved = entry.recurs = False
        self._set_timed_stage(entry, Stage.AWAITING_APPROVAL, now + _policy(queue).guards.approval_timeout)
        self._listener.on_ask(entry, now)

    def _block(self, entry: T, reason: Reason, message: str, now: float) -> None:
        self._remove(entry)
        self._listener.on_block(entry, reason, message, now)

    def _delay_start(self, entry: T, stage: Stage, kind: StartKind, until: float, now: float) -> None:
        self._slots.release(self.queues[entry.rule], entry)
        entry.next_start, entry.recurs = kind, False
        self._set_timed_stage(entry, stage, until)
        self._dispatch(now)

    def _when_stored(self, change: Callable[[float], None]) -> None:
        def apply(now: float) -> None:
            change(now)
            self._dispatch(now)

        self._listener.when_stored(apply)

    def _supersede(self, older: T, newer: T, now: float) -> None:
        if older.stage is Stage.WAITING and older.can_be_superseded and newer.stage is not Stage.DONE:
            message = "a newer event took its place; retry it to run it as well"
            self._block(older, Reason.SUPERSEDED, message, now)

    def _withdraw(self, entry: T, gathered: int, now: float) -> None:
        undecided = entry.stage in (Stage.AWAITING_APPROVAL, Stage.GATHERING) and not entry.has_started
        if undecided and entry.gathered == gathered:
            self._block(entry, Reason.WITHDRAWN, "the match ended before the run was approved", now)

    def _replace(self, queue: RuleQueue[T], lane: Lane[T], entry: T, now: float) -> None:
        """Cancels the run under way, unless its successor could not start."""
        if entry in lane.waiting and queue.policy and not self._ledger.refusal(queue.policy, now):
            for replaced in [each for each in lane.active if each.entity == entry.entity]:
                self._listener.on_replace(replaced, now)

    def _add(self, entry: T) -> RuleQueue[T]:
        queue = self.queues[entry.rule]
        self.backlog.add(queue, entry)
        return queue

    def _remove(self, entry: T) -> None:
        queue = self.queues[entry.rule]
        if entry in queue.entries:
            self.backlog.remove(queue, entry)
            self._release(queue, entry)
        entry.stage = Stage.DONE

    def _enqueue(self, queue: RuleQueue[T], entry: T) -> None:
        lane = queue.lane(entry.lane)
        entry.stage = Stage.WAITING
        lane.join(entry, first=entry.has_started)
        self._slots.mark_ready(queue, lane)

    def _release(self, queue: RuleQueue[T], entry: T) -> None:
        """Frees the timer, the slot and the place in a lane that the entry holds."""
        self._timer_queue.cancel(entry.timer)
        self._slots.release(queue, entry)
        if entry.stage is Stage.GATHERING:
            for key in (entry.entity, entry.lane):
                if queue.gathering.get(key) is entry:
                    del queue.gathering[key]
        if lane := queue.lanes.get(entry.lane):
            lane.awaiting_approval.discard(entry)
            lane.leave(entry)
            lane.active.discard(entry)
            self._slots.mark_ready(queue, lane)
            if lane.idle:
                self._timer_queue.cancel(lane.timer)
                del queue.lanes[lane.key]
        entry.stage = Stage.WAITING

    def _delay_ends(self, queue: RuleQueue[T], lane: Lane[T], now: float) -> None:
        self._slots.mark_ready(queue, lane)
        self._dispatch(now)

    def _set_timed_stage(self, entry: T, stage: Stage, due: float) -> None:
        self._timer_queue.cancel(entry.timer)
        entry.stage, entry.due = stage, due
        entry.timer = self._timer_queue.add(due, partial(self._stage_ends, entry))

    def _stage_ends(self, entry: T, now: float) -> None:
        queue = self.queues[entry.rule]
        if entry.stage is Stage.AWAITING_APPROVAL:
            self._block(entry, Reason.EXPIRED, "nobody approved it in time; retry it to be asked again", now)
        elif entry.stage is not Stage.GATHERING:
            self._enqueue(queue, entry)
        elif queue.policy:
            self._admit(queue, entry, now)
        else:
            self._release(queue, entry)
            self._enqueue(queue, entry)
        self._dispatch(now)


def _keeps_newest(queue: RuleQueue[T], lane: Lane[T], now: float) -> bool:
    """Whether a cooldown lets only the newest match wait. Every batch is wanted."""
    return queue.cooldown_ends(lane.key, now) is not None and not _policy(queue).guards.batch


def _gathers_alike(one: Policy, other: Policy) -> bool:
    return (one.guards.debounce, one.guards.batch) == (other.guards.debounce, other.guards.batch)


def _policy(queue: RuleQueue[T]) -> Policy:
    assert queue.policy is not None
    return queue.policy
