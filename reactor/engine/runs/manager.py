"""The one owner of runs. Each method makes one whole change: state, trace, store and guards.

It reads no clock and waits for nothing, so a backtest drives the same code on a virtual clock.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from zoneinfo import ZoneInfo

import structlog

from executor.guards.config import DailyBudget
from executor.guards.dispatcher import Dispatcher
from executor.guards.ledger import WAITS_FOR_BUDGET, Ledger, Spend, deferral
from executor.guards.policy import Policy, Reason, Stage
from executor.outcome import Checkpoint, Outcome
from executor.reply import Reply
from executor.spec.request import RunRequest
from reactor.engine.runs.attempts import AttemptRunner, Stop
from reactor.engine.runs.guard_listener import GuardListener
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.review import pending_action
from reactor.engine.runs.run import NO_PROGRESS, Run, RunInput, added_part, item_step
from reactor.rules.definition import Origin
from reactor.rules.identity import same_lineage
from reactor.store.journal import Writer
from reactor.store.records import RunRecord, Status
from reactor.store.state import Namespace, StateStore
from reactor.store.tables import SPEND
from reactor_core.clock import format_duration
from reactor_core.errors import Conflict, FailureClass, Overloaded
from reactor_core.event import Json
from reactor_core.limits import Limits
from reactor_core.timers import TimerQueue
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()

# Past these, the input of a rule's waiting runs is kept on disk only.
_MAX_INPUT_BYTES = 2 * 1024 * 1024
_MAX_INPUTS = 2000
_MAX_REPLACED_EVENTS = 100
_WITHDRAWN = "the match ended before its action was approved"


class RunManager(GuardListener):
    """Creates, starts and ends runs. Nothing else changes a run or calls the dispatcher."""

    def __init__(
        self,
        *,
        writer: Writer,
        recorder: Recorder,
        state_store: StateStore,
        timer_queue: TimerQueue,
        limits: Limits,
        zone: ZoneInfo,
        budget: DailyBudget,
    ) -> None:
        super().__init__(writer, recorder, state_store)
        self._limits = limits
        self.ledger = Ledger(zone, budget, self._store_spend)
        self._dispatcher: Dispatcher[Run] = Dispatcher(self, self.ledger, timer_queue, limits)
        self.queues = self._dispatcher.queues
        self.open: Mapping[int, Run] = recorder.open
        """The unfinished runs, by number."""
        self.pinned_events = recorder.pinned
        """The events that unfinished runs need, which must not be pruned."""
        self.observers = recorder.observers
        self.undo_observers: list[Callable[[Run], None]] = []
        """Called with each run of a refused delivery, which the `observers` may have seen."""
        self.keeps_history = recorder.keeps_history
        self.backlog_problem = self._dispatcher.backlog_problem
        self.gathering = self._dispatcher.gathering
        self.add_to_transcript = recorder.add_to_transcript
        self.rewrite_trace_row = recorder.rewrite_trace_row
        for rule, starts in state_store.owners(Namespace.COOLDOWNS).items():
            self.queues[rule].cooldowns.update(sorted(starts.items(), key=lambda start: start[1]))

    def set_runner(self, runner: AttemptRunner) -> None:
        self._runner = runner

    # The daemon and its rules

    @property
    def waiting_size(self) -> int:
        """The bytes of all unfinished runs' events."""
        return self._dispatcher.backlog.size

    @property
    def suspended(self) -> bool:
        return self._dispatcher.suspended

    def suspend(self) -> None:
        """Starts no run until `resume`."""
        self._dispatcher.suspend()

    def resume(self, now: float) -> None:
        self._dispatcher.resume(now)

    def shift(self, seconds: float, now: float) -> None:
        """Keeps the length of each wait, for a clock that has jumped."""
        self._dispatcher.shift(seconds, now)
        for run in self.open.values():
            if run.due:
                self._recorder.changed(run)

    def restore(self, records: Iterable[RunRecord]) -> list[Run]:
        """Takes back the unfinished runs of the last daemon, while suspended."""
        runs = [Run.from_record(record) for record in records]
        for run in runs:
            self._recorder.add(run)
            _follow_batching(run, self.queues[run.rule].policy)
            if _is_deferred(run):
                run.due = 0  # The daemon's budget may have been raised.
            self._dispatcher.restore(run)
        return runs

    def configure(self, rule: str, policy: Policy | None, now: float, *, paused: bool = False) -> None:
        """Sets a rule's guards. With None the rule is not served, and its runs wait."""
        if policy is None:
            self.latest_start.pop(rule, None)
        for run in self.queues[rule].gathering.values():
            _follow_batching(run, policy)
        self._dispatcher.configure(rule, policy, now, paused=paused)
        begun = [run for lane in self.queues[rule].lanes.values() for run in lane.active]
        for run in filter(_is_deferred, begun):
            self.end_postponement(run, now)

    def rename(self, old: str, new: str) -> None:
        """Gives a rule's unfinished runs, cooldowns and spend to a name that has no runs."""
        self._dispatcher.rename(old, new)
        self._recorder.rename(old, new)
        self.ledger.rename(old, new)

    def end_cooldowns(self, rule: str) -> None:
        self.queues[rule].cooldowns.clear()
        self._state_store.discard(Namespace.COOLDOWNS, rule)

    # Matches

    def submit(self, run: Run, parts: Mapping[str, Json], now: float, refusal: Stop | None = None) -> None:
        """Takes the run of a new match, and the large values to store with it. A `refusal` blocks it."""
        live, run.one_time = self.rules[run.rule], not run.recurs
        run.rule_id = live.rule_id
        if live.definition.provenance.origin is Origin.AGENT:
            # Or its event could reach the work of an owner's rule that takes the name.
            self._pin_revision(run, live)
        self._recorder.add(run)
        self._recorder.changed(run)
        if parts:
            self._recorder.put_parts(run, parts)
        if refusal and refusal.reason:
            self._dispatcher.block(run, refusal.reason, refusal.message, now)
        elif run.depth >= self._limits.chain:
            message = (
                f"{run.depth} runs in a row each caused the next (limits.chain is {self._limits.chain}); "
                "add a condition that ends the loop"
            )
            self._dispatcher.block(run, Reason.LOOP, message, now)
        elif backlog := self.backlog_problem(run.rule):
            self._dispatcher.block(run, Reason.OVERLAP, backlog, now)
        else:
            self._dispatcher.submit(run, now)
            queue = self.queues[run.rule]
            if run.stage is not Stage.RUNNING and (
                queue.size > _MAX_INPUT_BYTES or len(queue.entries) > _MAX_INPUTS
            ):
                run.input = None

    def add_event(
        self, run: Run, event: int, parts: Mapping[str, Json], now: float, *, size: int, depth: int
    ) -> None:
        """Adds an event to a gathering batch. Under debounce, it is the one that the run will get."""
        run.input, run.depth = None, max(run.depth, depth)
        self._recorder.put_parts(run, parts)
        if run.batched:
            run.batch_revision = self.rules[run.rule].revision(self._writer)
            self._recorder.add_event(run, event)
        else:
            # The earlier ones are kept until the start, since an edit may turn the debounce into a batch.
            kept = min(_MAX_REPLACED_EVENTS, self._limits.body_size // max(size, run.size, 1))
            self._recorder.set_events(run, [*run.events, event][-kept - 1 :])
        self._recorder.changed(run)
        self._dispatcher.extend(run, size if run.batched else size - run.size, now)

    def end_match(self, rule: str, lane: str, entity: str) -> None:
        """An edge has ended. What would still ask the owner to start, or to run an action, is withdrawn."""
        self._dispatcher.end_match(rule, lane, entity)
        if self.rules[rule].has_risky_action:
            for run in self.queues[rule].of_match(lane, entity):
                self.when_stored(partial(self._end_match_of, run))

    def _end_match_of(self, run: Run, now: float) -> None:
        if run.stage is Stage.AWAITING_APPROVAL and pending_action(run):
            self.block(run, Reason.WITHDRAWN, _WITHDRAWN, now)
        elif run.number in self.open:
            run.match_ended = True
            self._recorder.changed(run)

    def undo_submit(self, run: Run, now: float) -> None:
        """For a delivery that could not be stored. Work with an outside effect waits for that commit."""
        if run.attempts:
            self._dispatcher.refund(run, run.attempt_started)
        if run.finished is not None and not run.erased:
            self._recorder.take_back_end(run)
        self._recorder.erase(run)
        for observer in self.undo_observers:
            observer(run)
        self._dispatcher.finish(run, now)

    def undo_add_event(self, run: Run, refused: int, previous: int) -> None:
        self._recorder.remove_part(run, added_part(refused))
        if run.number in self.open:
            self._recorder.set_events(run, [each for each in run.events if each != refused] or [previous])
            self._recorder.changed(run)

    # What a person asks for

    def approve(self, run: Run, now: float, *, via: str = "") -> None:
        _require_open_question(run, now)
        self.add_step(run, Step(now, StepKind.APPROVAL, f"approved by {_owner(via)}", True))
        if run.stage is Stage.RUNNING:
            self._set_status(run, Status.RUNNING)
            self._runner.release(run)
        else:
            self._set_status(run, Status.QUEUED)
            self._dispatcher.approve(run, now)

    def reject(self, run: Run, why: str, now: float, *, via: str = "") -> None:
        _require_open_question(run, now)
        message = f"rejected by {_owner(via)}: {why}" if why else f"rejected by {_owner(via)}"
        self.add_step(run, Step(now, StepKind.APPROVAL, message, False))
        self.stop(run, Stop(message, Reason.REJECTED), now)

    def stop(self, run: Run, stop: Stop, now: float) -> None:
        """Ends an unfinished run. One that is at work ends once its processes have."""
        if self._runner.interrupt(run, stop):
            return
        if stop.reason:
            self.block(run, stop.reason, stop.message, now)
        else:
            run.message = stop.message
            self._finish(run, Status.CANCELLED, now)

    def retry(self, record: RunRecord, now: float, items: Sequence[dict[str, Json]] = ()) -> Run:
        """Sends an ended run through the guards again, with its event and the rule as it is now.

        For a list that was refused, `items` has the variables of each item, and the run takes the first.
        """
        if record.number in self.open or record.status is Status.SUCCEEDED:
            state = "has not ended" if record.number in self.open else "has succeeded"
            raise Conflict(f"it {state}, and only a failed, blocked or cancelled run can be retried")
        if self.queues[record.rule].policy is None:
            raise Conflict(f'its rule "{record.rule}" is not being served')
        if problem := self.backlog_problem(record.rule):
            raise Overloaded(problem)
        if self.is_foreign(record):
            raise Conflict(f'it belongs to an earlier rule "{record.rule}", which had another source')
        run = Run.for_manual_retry(record)
        if len(run.events) > 1 and not self.rules[run.rule].policy.guards.batch:
            raise Conflict(
                "it is a batch, and its rule would now see only the last event; set guards.batch again"
            )
        if self.rules[run.rule].for_each and not (run.item_number or run.clearing or items):
            raise Conflict(
                "it stands for a whole event, and its rule has for_each; "
                f"`reactor run {run.rule}` with that payload starts a run for each item"
            )
        run.rule_id = self.rules[run.rule].rule_id
        self._recorder.add(run)
        self._recorder.take_back_end(record)
        self.add_step(run, Step(now, StepKind.RETRY, "retried by hand"))
        if items:
            run.item_number, run.item_count, run.size = 1, len(items), run.size // len(items) + 1
            self._recorder.put_parts(run, {"variables": items[0]})
            self.add_step(run, item_step(run.item_number, run.item_count, items[0], now))
        self._dispatcher.submit(run, now)
        for number, variables in enumerate(items[1:], 2):
            self.submit(run.for_item(number, variables, now), {"variables": variables}, now)
        return run

    def reply(self, earlier: Run, reply: Reply, variables: Json, now: float, *, via: str = "") -> Run:
        """Sends a new run through the guards, which goes on from an earlier one."""
        run = earlier.for_reply(now)
        text = f"a reply to {earlier.id} from {_owner(via)}: {reply.text}"
        run.steps = [Step(now, StepKind.EVENT, text, None, {"reply_to": earlier.id})]
        self.submit(run, {"reply": reply, "variables": variables}, now)
        return run

    def is_foreign(self, record: RunRecord) -> bool:
        """Whether another rule has taken the name of the one that matched the run."""
        live, rule_id = self.rules.get(record.rule), Run.from_record(record).rule_id
        return bool(live and rule_id and not same_lineage(rule_id, live.rule_id))

    # What an attempt reports while it runs

    def set_message(self, run: Run, message: str) -> None:
        run.message = message
        self._recorder.changed(run)

    def note_loaded(self, run: Run, request: RunRequest) -> None:
        """For a run whose input had to be read from the store."""
        run.last_input = RunInput([request.event], request.variables)

    def add_work_time(self, run: Run, seconds: float) -> None:
        """It is stored with the end of the attempt."""
        run.worked = (run.worked or 0) + seconds

    def set_verifying(self, run: Run) -> None:
        self._set_status(run, Status.VERIFYING)

    def save_checkpoint(self, run: Run, checkpoint: Checkpoint) -> None:
        if run.input:
            run.input.checkpoint = checkpoint
        run.manual_retry = False
        self._recorder.put_parts(run, {"checkpoint": checkpoint})
        self._recorder.changed(run)

    def save_spend(self, run: Run) -> None:
        """Stores the run's account, which the ledger has changed."""
        self._recorder.changed(run)

    def mark_handed_over(self, run: Run) -> None:
        run.handed_over = True

    def ask_while_running(self, run: Run, call: dict[str, Json], expires: float, now: float) -> None:
        """Asks the owner about a tool call, while the attempt waits and keeps its slot."""
        run.asks, run.due = [call], expires
        self.on_ask(run, now)

    def close_question(self, run: Run) -> None:
        """Forgets the tool calls that were asked about, so that an approval is good only once."""
        run.asks = None
        if run.status is Status.AWAITING_APPROVAL:
            self._set_status(run, Status.RUNNING)

    # How an attempt ends

    def save_outcome(self, run: Run, outcome: Outcome, *, resumable: bool) -> None:
        """Keeps the summary of an attempt, and its checkpoint if the run may go on from there."""
        run.summary, run.quiet, run.output = outcome.summary, outcome.quiet, outcome.output
        run.changes = outcome.changes
        if resumable and outcome.checkpoint is not NO_PROGRESS:
            self.save_checkpoint(run, outcome.checkpoint)

    def succeed(self, run: Run, now: float) -> None:
        run.message = ""
        self._dispatcher.note_answer(run, now)
        self._finish(run, Status.SUCCEEDED, now)

    def note_transient_failure(self, run: Run, retry_after: float | None, now: float) -> None:
        """Slows the rule if its target seems to be down. Call it before `retry_later` or `fail`."""
        self._dispatcher.note_failure(run, retry_after, now)

    def fail(self, run: Run, failure: FailureClass, message: str, now: float) -> None:
        if failure is not FailureClass.TRANSIENT:
            self._dispatcher.note_answer(run, now)
        run.failure, run.message, run.unresolved = failure.value, message, run.one_time
        self._finish(run, Status.FAILED, now)

    def block(self, run: Run, reason: Reason, message: str, now: float, *, refund: bool = False) -> None:
        """With `refund`, the start does not count against the budget or the cooldown."""
        if refund:
            self._dispatcher.refund(run, run.attempt_started)
        self._dispatcher.block(run, reason, message, now)

    def defer_for_budget(self, run: Run, refusal: str, now: float) -> bool:
        """Has an attempt whose model request did not fit go on the next day. False if it may not wait."""
        policy = self.queues[run.rule].policy
        if not (policy and run.one_time and policy.waits_for_budget(run)):
            return False
        if defers := self.ledger.renews_for_request(run.rule, refusal, now):
            self.postpone(run, deferral(refusal), self.ledger.day_ends(now), now)
        return defers

    def retry_later(
        self, run: Run, message: str, until: float, now: float, *, ask_again: bool = False
    ) -> None:
        """Gives the run another attempt after a transient failure."""
        wait = f" after {format_duration(until - now)}" if until > now else ""
        text = f"transient, so it is tried again{wait}: {message}"
        self._requeue(run, message, Step(now, StepKind.RETRY, text))
        log.warning("run.retrying", rule=run.rule, run=run.id, message=message)
        self._dispatcher.retry_later(run, until, now, ask_again=ask_again)

    def postpone(self, run: Run, why: str, until: float, now: float, *, despite_pause: bool = False) -> None:
        """Frees the run's slot. When it goes on, that is the same attempt."""
        self._requeue(run, why, Step(now, StepKind.GUARD, why) if why else None)
        self._dispatcher.postpone(run, until, now, despite_pause=despite_pause)

    def end_postponement(self, run: Run, now: float) -> None:
        if run.stage is Stage.POSTPONED:
            self._dispatcher.postpone(run, now, now)

    def ask_to_continue(self, run: Run, calls: Iterable[dict[str, Json]], now: float) -> None:
        """Asks the owner about the calls at which an attempt has stopped. It holds nothing meanwhile."""
        run.asks = list(calls)
        if not self.queues[run.rule].policy:
            self.block(run, Reason.PREFLIGHT, "its rule is no longer served", now)
        elif run.match_ended and pending_action(run):
            self.block(run, Reason.WITHDRAWN, _WITHDRAWN, now)
        else:
            self._dispatcher.ask_to_continue(run, now)

    def hand_off(self, run: Run, why: str, now: float) -> None:
        """Has the run wait for an external conversation, until `take_back`."""
        self._requeue(run, why, Step(now, StepKind.ACTION, why))
        self._dispatcher.hand_off(run, now)

    def take_back(self, run: Run, now: float) -> None:
        self.set_message(run, "")
        self._dispatcher.take_back(run, now)

    def on_replace(self, run: Run, now: float) -> None:
        self.stop(run, Stop("a newer event replaced it (guards.overlap: replace)"), now)

    def _requeue(self, run: Run, message: str, step: Step | None) -> None:
        run.message, run.last_input = message, None
        self._set_status(run, Status.QUEUED)
        if step:
            self.add_step(run, step)

    def _finish(self, run: Run, status: Status, now: float) -> None:
        self._record_end(run, status, now)
        self._dispatcher.finish(run, now)

    def _store_spend(self, day: str, rule: str, spend: Spend) -> None:
        self._writer.put(SPEND, (day, rule), (spend.runs, spend.tokens, spend.cost))


def _follow_batching(run: Run, policy: Policy | None) -> None:
    """A run that gathered under debounce becomes the start of a batch, if its rule now has one."""
    if run.stage is Stage.GATHERING and not run.batched and policy and policy.guards.batch:
        run.batched, run.gathered = True, len(run.events)


def _owner(via: str) -> str:
    return f"the owner in {via}" if via else "the owner"


def _is_deferred(run: Run) -> bool:
    return run.stage is Stage.POSTPONED and run.message.startswith(WAITS_FOR_BUDGET)


def _require_open_question(run: Run, now: float) -> None:
    if run.status is not Status.AWAITING_APPROVAL:
        raise Conflict(f"{run.id} is {run.status}, and waits for no approval")
    if now >= run.due:
        raise Conflict(f"the approval of {run.id} has expired; retry the run to be asked again")
