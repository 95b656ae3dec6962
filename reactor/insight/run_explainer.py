"""What became of a run, or what it waits for, in words."""

from executor.guards.policy import Reason, Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.run import Run
from reactor.insight.answer import Answer, Cause
from reactor.insight.guard_prediction import lifts_at
from reactor.runtime import Runtime
from reactor.store.records import OPEN, RunRecord, Status, run_id
from reactor.words import ago, ahead, counted, sentence


class RunExplainer:
    def __init__(self, runtime: Runtime, live: LiveRule, lane: str, now: float) -> None:
        self._runtime, self._live, self._lane, self._now = runtime, live, lane, now

    def of(self, record: RunRecord) -> Answer:
        name, when = run_id(record.number), ago(record.finished or record.created, self._now)
        retry = f"`reactor retry {name}`"
        if record.status in OPEN and (run := self._runtime.runs.open.get(record.number)):
            return self._of_open_run(run)
        if record.status is Status.BLOCKED:
            repeats = f" ({counted(record.count, 'match', 'matches')} in all)" if record.count > 1 else ""
            text = sentence(
                f"It matched {when}, but {name} was blocked as {record.reason}{repeats}: {record.message}"
            )
            if record.reason in (Reason.COOLDOWN, Reason.BUDGET, Reason.INACTIVE):
                text += self._lifting(self._lane)
            return Answer(Cause.GUARD, text, f"once that is out of the way, {retry} runs it with its event")
        if record.status is Status.FAILED:
            text = sentence(f"It fired, but {name} failed {when} ({record.failure}): {record.message}")
            return Answer(
                Cause.FAILED, text, f"`reactor trace {name}` shows each step; after the fix, {retry}"
            )
        if record.status is Status.CANCELLED:
            return Answer(
                Cause.FIRED, sentence(f"It fired, but {name} was cancelled {when}: {record.message}")
            )
        return Answer(
            Cause.FIRED, f"It fired: {name} {'is ending' if record.status in OPEN else 'succeeded'} {when}."
        )

    def _of_open_run(self, run: Run) -> Answer:
        guards, due = self._live.policy.guards, ahead(run.due, self._now)
        if run.status is Status.AWAITING_APPROVAL:
            text = f"It matched, and {run.id} awaits approval, which expires {due}."
            return Answer(Cause.GUARD, text, f"run `reactor approve {run.id}` or `reactor reject {run.id}`")
        if run.stage in (Stage.RUNNING, Stage.HANDED_OFF) and run.status is Status.QUEUED:
            return Answer(Cause.GUARD, sentence(f"It fired, and {run.id} is queued: {run.message}"))
        if run.stage is Stage.RUNNING:
            return Answer(Cause.FIRED, f"It fired: {run.id} is {run.status}.")
        if run.stage is Stage.HANDED_OFF:
            return Answer(Cause.FIRED, f"It fired, and {run.id} {run.message}.", "open that conversation")
        if run.stage in (Stage.BACKOFF, Stage.POSTPONED):
            return Answer(
                Cause.FAILED, sentence(f"It fired, and {run.id} is tried again {due}: {run.message}")
            )
        queue = self._runtime.runs.queues[run.rule]
        if run.stage is Stage.GATHERING:
            guard = "batch" if guards.batch else "debounce"
            why = f"guards.{guard} waits for more events, and lets it go {due}."
        elif guards.active and guards.active.opens(self._now, self._runtime.zone) > self._now:
            why = f"this is outside guards.active.{self._lifting(run.lane)}"
        elif queue.cooldown_ends(run.lane, self._now):
            why = f"guards.cooldown holds it.{self._lifting(run.lane)}"
        elif (lane := queue.lanes.get(run.lane)) and lane.active:
            holder = next(iter(lane.active))
            why = f"it waits for {holder.id} to finish (guards.overlap). {holder.message}".strip()
        else:
            why = "it waits for its turn (limits.runs, limits.agents)."
        return Answer(Cause.GUARD, f"It matched, and {run.id} is queued: {why}")

    def _lifting(self, lane: str) -> str:
        until = lifts_at(self._runtime.runs, self._live, lane, self._now)
        return f" That lifts {ahead(until, self._now)}." if until else ""
