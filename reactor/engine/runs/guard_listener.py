"""Turns each decision of the guards into a run's status and trace."""

from collections.abc import Callable, Mapping

import structlog

from executor.guards.config import Overlap
from executor.guards.policy import Policy, Reason, Stage
from executor.guards.queue import RuleQueue
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.attempts import AttemptRunner
from reactor.engine.runs.recorder import Recorder
from reactor.engine.runs.run import TRANSITIONS, Run
from reactor.store.journal import Writer
from reactor.store.records import Status
from reactor.store.state import Namespace, StateStore
from reactor_core.trace import Step, StepKind

log = structlog.get_logger()


class GuardListener:
    """The half of the `RunManager` that the dispatcher calls. It never calls the dispatcher itself."""

    queues: Mapping[str, RuleQueue[Run]]
    """Each rule's unfinished runs. Any name has a queue."""
    _runner: AttemptRunner

    def __init__(self, writer: Writer, recorder: Recorder, state_store: StateStore) -> None:
        self._writer = writer
        self._recorder = recorder
        self._state_store = state_store
        self.rules: dict[str, LiveRule] = {}
        self.latest_start: dict[str, Run] = {}
        """For each rule, the run that started last."""
        self.outage_observers: list[Callable[[str, str | None, float], None]] = []
        """Called with a rule, why it is slowed (None when that ends), and the time."""
        self.add_step = recorder.add_step

    def on_start(self, run: Run, now: float) -> None:
        self.latest_start[run.rule] = run
        if run.continues_attempt:
            text = "allowed: goes on"
        else:
            run.attempts += 1
            text = f"allowed: attempt {run.attempts} starts"
        run.attempt_started = now
        run.started = run.started or now
        self._set_status(run, Status.RUNNING)
        self.add_step(run, Step(now, StepKind.GUARD, text, True))
        live = self.rules[run.rule]
        # During a flush it is too late to finish in this commit.
        if self._recorder.is_flushing or not self._runner.begin_inline(run, live):
            self.begin_attempt(run, live)

    def begin_attempt(self, run: Run, live: LiveRule) -> None:
        """Has the work of a started run begin once that start is on disk."""
        self._pin_revision(run, live)
        self._runner.begin(run, live)

    def on_block(self, run: Run, reason: Reason, message: str, now: float) -> None:
        run.reason, run.message = reason.value, message
        can_be_retried = reason is not Reason.ITEMS  # The owner is told of that as a problem of the rule.
        run.unresolved = (
            run.one_time and can_be_retried and not _is_intended(reason, self.queues[run.rule].policy)
        )
        self._record_end(run, Status.BLOCKED, now)

    def on_wait(self, run: Run, why: str, now: float) -> None:
        self._recorder.changed(run)
        if why and (run.gathered == 1 or run.stage is not Stage.GATHERING):
            self.add_step(run, Step(now, StepKind.GUARD, why))

    def on_ask(self, run: Run, now: float) -> None:
        if live := self.rules.get(run.rule):
            self._pin_revision(run, live)
        self._set_status(run, Status.AWAITING_APPROVAL)
        subject = ", ".join(call["tool"] for call in run.asks) if run.asks else "risk: high"
        data = {"calls": run.asks} if run.asks else {}
        self.add_step(run, Step(now, StepKind.APPROVAL, f"{subject} waits for the owner", None, data))
        log.warning("run.awaiting_approval", rule=run.rule, run=run.id, hint=f"reactor approve {run.id}")

    def on_cooldown(self, rule: str, lane: str, started: float | None) -> None:
        cooldowns = self._state_store.state_map(Namespace.COOLDOWNS, rule)
        if started is None:
            cooldowns.remove(lane)
        else:
            cooldowns.put(lane, started)

    def on_outage(self, rule: str, text: str | None, now: float) -> None:
        for observer in self.outage_observers:
            observer(rule, text, now)

    def when_stored(self, callback: Callable[[float], None]) -> None:
        self._runner.when_stored(callback)

    def _set_status(self, run: Run, status: Status) -> None:
        assert status is run.status or status in TRANSITIONS[run.status], f"{run.status} -> {status}"
        run.status = status
        self._recorder.changed(run)

    def _record_end(self, run: Run, status: Status, now: float) -> None:
        self._set_status(run, status)
        self._drop_replaced_events(run)
        last_input, run.finished, run.input, run.asks = run.input, now, None, None
        run.last_input = last_input or run.last_input
        self._recorder.record_end(run, last_input, now)

    def _pin_revision(self, run: Run, live: LiveRule) -> None:
        """From here on, neither an edit nor a restart changes what the run does."""
        if not run.revision:
            batches = live.policy.guards.batch is not None
            if len(run.events) > 1 and run.batch_revision and not batches:
                run.revision = run.batch_revision  # The work as it is now would see only the last event.
            else:
                run.plan, run.revision = live.plan, live.revision(self._writer)
                run.batched = run.batched or batches
        self._drop_replaced_events(run)

    def _drop_replaced_events(self, run: Run) -> None:
        if len(run.events) > 1 and not run.batched:
            self._recorder.set_events(run, run.events[-1:])


def _is_intended(reason: Reason, policy: Policy | None) -> bool:
    """Whether the owner or the rule asked for this block, so that it is nothing to attend to."""
    if reason is Reason.OVERLAP:  # It is also the reason of a full queue.
        return policy is not None and policy.guards.overlap is Overlap.SKIP
    return reason in (Reason.REJECTED, Reason.SUPERSEDED, Reason.WITHDRAWN, Reason.COOLDOWN, Reason.INACTIVE)
