"""What became of a run, or what it waits for, in words."""

from executor.guards.policy import Reason, Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.review import pending_review
from reactor.engine.runs.run import Run
from reactor.insight.conclusion import Cause, Conclusion
from reactor.insight.waits import lifting_sentence, why_queued
from reactor.store.records import OPEN, RunRecord, Status, run_id
from reactor.words import ago, ahead, counted, review_in_words, sentence


class RunExplainer:
    """Explains the runs of one rule. For a blocked run, it looks at the cooldown of `lane`."""

    def __init__(self, runs: RunManager, live: LiveRule, lane: str, now: float) -> None:
        self._runs, self._live, self._lane, self._now = runs, live, lane, now

    def of(self, record: RunRecord) -> Conclusion:
        name, when = run_id(record.number), ago(record.finished or record.created, self._now)
        retry = f"`reactor retry {name}`"
        if record.status in OPEN and (run := self._runs.open.get(record.number)):
            return self._of_open_run(run)
        if record.status is Status.BLOCKED:
            repeats = f" ({counted(record.count, 'match', 'matches')} in all)" if record.count > 1 else ""
            text = sentence(
                f"It matched {when}, but {name} was blocked as {record.reason}{repeats}: {record.message}"
            )
            if record.reason in (Reason.WITHDRAWN, Reason.PAUSED, Reason.ITEMS):
                return Conclusion(Cause.GUARD, text)
            if record.reason in (Reason.COOLDOWN, Reason.BUDGET, Reason.INACTIVE):
                text += lifting_sentence(self._runs, self._live, self._lane, self._now)
            return Conclusion(
                Cause.GUARD, text, f"once that is out of the way, {retry} runs it with its event"
            )
        if record.status is Status.FAILED:
            text = sentence(f"It fired, but {name} failed {when} ({record.failure}): {record.message}")
            return Conclusion(
                Cause.FAILED, text, f"`reactor trace {name}` shows each step; after the fix, {retry}"
            )
        if record.status is Status.CANCELLED:
            return Conclusion(
                Cause.FIRED, sentence(f"It fired, but {name} was cancelled {when}: {record.message}")
            )
        return Conclusion(
            Cause.FIRED, f"It fired: {name} {'is ending' if record.status in OPEN else 'succeeded'} {when}."
        )

    def _of_open_run(self, run: Run) -> Conclusion:
        due = ahead(run.due, self._now)
        if review := pending_review(run):
            text = f"It fired, and {run.id} waits for your review of {review_in_words(review)}."
            fix = f"`reactor approve {run.id}` shows the diff and asks; `reactor reject {run.id}` refuses it"
            return Conclusion(Cause.GUARD, f"{text} The request expires {due}.", fix)
        if run.status is Status.AWAITING_APPROVAL:
            text = f"It matched, and {run.id} awaits approval, which expires {due}."
            return Conclusion(
                Cause.GUARD, text, f"run `reactor approve {run.id}` or `reactor reject {run.id}`"
            )
        if run.stage in (Stage.RUNNING, Stage.HANDED_OFF) and run.status is Status.QUEUED:
            return Conclusion(Cause.GUARD, sentence(f"It fired, and {run.id} is queued: {run.message}"))
        if run.stage is Stage.RUNNING:
            return Conclusion(Cause.FIRED, f"It fired: {run.id} is {run.status}.")
        if run.stage is Stage.HANDED_OFF:
            return Conclusion(Cause.FIRED, f"It fired, and {run.id} {run.message}.", "open that conversation")
        if run.stage in (Stage.BACKOFF, Stage.POSTPONED):
            return Conclusion(
                Cause.FAILED, sentence(f"It fired, and {run.id} is tried again {due}: {run.message}")
            )
        why = why_queued(self._runs, self._live, run, self._now)
        return Conclusion(Cause.GUARD, f"It matched, and {run.id} is queued: {why}")
