"""Why a rule did or did not fire: the answer first, then the evidence."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from typing_extensions import TypedDict

from conditions.matcher import Decision, Signal
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.answer import Answer, Cause
from reactor.insight.dry_run import DryRun, why_unmatched
from reactor.insight.guard_prediction import GuardOutcome, GuardPrediction, ruling
from reactor.insight.history import LastReading, memory_now
from reactor.insight.run_explainer import RunExplainer
from reactor.insight.samples import Sampler
from reactor.insight.views import ConditionView, condition_views
from reactor.runtime import Runtime
from reactor.store.reads import RunFilter
from reactor.store.records import EventRecord, Flag, RunRecord, Status
from reactor.store.state import Namespace
from reactor.words import ago, ahead, counted, sentence, times
from reactor_core.event import Json
from reactor_core.trace import StepKind
from sources.webhook import Webhook

_RUNS_SEARCHED = 20


class Evidence(TypedDict):
    """One fact about a rule. `ok` says whether it speaks for firing, and is null if it is neutral."""

    topic: str
    text: str
    ok: bool | None


@dataclass(frozen=True, slots=True)
class Explanation:
    answer: Answer
    evidence: list[Evidence]
    conditions: list[ConditionView]
    reading: EventRecord | None
    last_run: RunRecord | None
    guards: GuardPrediction | None


async def explain(runtime: Runtime, live: LiveRule, last: LastReading | None) -> Explanation:
    runs = await runtime.reads.runs(RunFilter([live.name]), _RUNS_SEARCHED)
    reading, judged, traced = None, None, None
    if last:
        reading, judged = last.record, DryRun.of(live, last.record.event, last.memory)
        if run := _run_of(reading, runs):
            traced = _traced_conditions(await runtime.reads.trace(run.number), reading.event.id)
    by_timer = None
    if runs and (not reading or runs[0].event > reading.number):
        # A run that a person asked for says nothing about the source or the conditions.
        events = await runtime.reads.events([runs[0].event])
        by_timer = None if events and events[0].event.meta.get("manual") else runs[0]
    return _Inquiry(runtime, live, reading, judged, runs).conclude(traced, by_timer)


def _run_of(reading: EventRecord, runs: Sequence[RunRecord]) -> RunRecord | None:
    return next((run for run in runs if run.event == reading.number), None)


def _traced_conditions(steps: list[dict[str, Json]], event: str) -> list[ConditionView]:
    """A run's trace has the verdicts as they were given, whatever has been edited since."""
    for at, step in enumerate(steps):
        if step["kind"] == StepKind.EVENT and step["data"].get("event") == event:
            following = takewhile(lambda each: each["kind"] == StepKind.CONDITION, steps[at + 1 :])
            return [each["data"] | {"text": each["text"]} for each in following if each.get("data")]
    return []


class _Inquiry:
    def __init__(
        self,
        runtime: Runtime,
        live: LiveRule,
        reading: EventRecord | None,
        judged: DryRun | None,
        runs: list[RunRecord],
    ) -> None:
        self._runtime, self._live, self._rule = runtime, live, live.definition.rule
        self._reading, self._judged, self._runs = reading, judged, runs
        self._now = time.time()
        self._state = runtime.registry.state(live)
        self._feed = runtime.feeds.of_rule.get(live.name)
        self._entity = live.matcher.entity(reading.event) if reading else ""
        self._fates = RunExplainer(runtime, live, self._entity if live.matcher.keyed else "", self._now)

    def conclude(self, traced: list[ConditionView] | None, by_timer: RunRecord | None) -> Explanation:
        verdicts = self._judged.decision.verdicts if self._judged else ()
        conditions = traced or condition_views(verdicts)
        guards = self._guards_now()
        answer = self._standing() or self._outcome(by_timer)
        if answer.cause is not Cause.STATE and (mistake := self._mistake()):
            answer = Answer(Cause.MISTAKE, f"{mistake.text} {answer.text}", mistake.fix)
        evidence = [
            Evidence(topic=topic, text=text, ok=ok) for topic, text, ok in self._evidence(conditions, guards)
        ]
        return Explanation(answer, evidence, conditions, self._reading, next(iter(self._runs), None), guards)

    def _standing(self) -> Answer | None:
        name, state = self._live.name, self._state
        if state is RuleState.ACTIVE:
            return None
        if state is RuleState.PAUSED:
            why = self._runtime.registry.pauses[name]
            return Answer(Cause.STATE, f"It is paused ({why}).", f"run `reactor resume {name}`")
        if state is RuleState.DISABLED:
            return Answer(Cause.STATE, "It is disabled.", "set `enabled: true` in its definition")
        text = f"It is {state}: it does nothing until the owner agrees to it."
        return Answer(Cause.STATE, text, f"the owner runs `reactor confirm {name}`")

    def _mistake(self) -> Answer | None:
        """A file that no longer parses names no rule."""
        file = str(self._live.definition.provenance.file)
        for mistake in self._runtime.registry.mistakes:
            if mistake.rule == self._live.name or (mistake.rule is None and mistake.file == file):
                return Answer(
                    Cause.MISTAKE, "An edit is broken, so the last good version runs.", str(mistake)
                )
        return None

    def _outcome(self, by_timer: RunRecord | None) -> Answer:
        reading, judged, latest = self._reading, self._judged, next(iter(self._runs), None)
        if reading and (run := _run_of(reading, self._runs)):
            return self._fates.of(run)
        if failing := self._failing():
            return failing
        if by_timer:
            return self._fates.of(by_timer)
        if self._rule.silence and not reading and (timer := self._timer()):
            return Answer(Cause.PATTERN, f"It fires on silence, and has had no event yet: {timer}.")
        if not (reading and judged):
            return self._never_heard()
        found = self._of_conditions(reading, judged)
        # An older run that is held or went wrong is more likely what the asker misses.
        if latest and latest.status not in (Status.SUCCEEDED, Status.CANCELLED):
            earlier = self._fates.of(latest)
            return Answer(earlier.cause, f"{earlier.text} {found.text}", earlier.fix or found.fix)
        return found

    def _failing(self) -> Answer | None:
        if not (self._feed and self._feed.failures):
            return None
        text = f"Its source is failing ({times(self._feed.failures)} in a row): {self._feed.error}"
        return Answer(Cause.SOURCE, sentence(text), "mend what the error names; Reactor keeps trying")

    def _never_heard(self) -> Answer:
        source, text = self._rule.source, "Its source has had no event yet."
        if isinstance(source, Webhook):
            url = f"{self._runtime.settings.site(self._runtime.url)}/hooks{self._live.channel}"
            return Answer(Cause.NO_EVENT, "No delivery has been accepted yet.", _how_to_send(source, url))
        if due := self._next_due():
            return Answer(Cause.NO_EVENT, f"{text} The next is due {ahead(due, self._now)}.")
        if source.kind == "cron":
            return Answer(Cause.NO_EVENT, f"{text} Its time has passed.", "give it a time that lies ahead")
        return Answer(Cause.NO_EVENT, sentence(f"{text} It waits until {source.describe()}"))

    def _next_due(self) -> float | None:
        return self._feed.due if self._feed and self._state is RuleState.ACTIVE else None

    def _of_conditions(self, reading: EventRecord, judged: DryRun) -> Answer:
        decision, last = judged.decision, f"The last event, {ago(reading.event.time, self._now)},"
        if reading.flags & Flag.BASELINE:
            return Answer(
                Cause.CONDITIONS, f"{last} was only the baseline: the rule fires on what comes next."
            )
        if judged.starts_run:
            text = f"{last} would match, but the rule was new, edited or paused at that time."
            return Answer(Cause.CONDITIONS, text, "wait for the next event, or use `reactor run`")
        if self._rule.silence:
            return Answer(Cause.PATTERN, sentence(f"It fires on silence: {self._timer() or decision.note}"))
        if decision.matched:
            return Answer(Cause.PATTERN, sentence(f"{last} matched, but {self._timer() or decision.note}"))
        hint = next((verdict.hint for verdict in decision.verdicts if verdict.hint), None)
        why = why_unmatched(decision.verdicts) or decision.note
        return Answer(Cause.CONDITIONS, sentence(f"{last} did not match: {why}"), hint)

    def _timer(self) -> str | None:
        """From the state as it is now: a note on the last reading is as old as that reading."""
        due = self._live.matcher.wake_at(memory_now(self._runtime, self._live, self._entity))
        if due is None or self._rule.count:
            return None
        unless = "no matching event comes" if self._rule.silence else "the match lasts"
        return f"it fires {ahead(due, self._now)} if {unless} until then"

    def _guards_now(self) -> GuardPrediction | None:
        if self._state is not RuleState.ACTIVE:
            return None
        runtime, live = self._runtime, self._live
        decision = Decision(Signal.FIRE, one_time=live.matcher.stateful)
        recurs = Sampler(self._live).recurs
        return ruling(runtime.runs, runtime.settings.limits, live, self._entity, decision, recurs, self._now)

    def _evidence(
        self, conditions: list[ConditionView], guards: GuardPrediction | None
    ) -> Iterator[tuple[str, str, bool | None]]:
        yield "state", self._state.value, self._state is RuleState.ACTIVE
        if mistake := self._mistake():
            yield "edit", mistake.fix or "", False
        failing, due = self._failing(), self._next_due()
        coming = f"; next {ahead(due, self._now)}" if due else ""
        yield "source", failing.text if failing else self._rule.source.describe() + coming, not failing
        health = self._runtime.state_store.owners(Namespace.HEALTH).get(self._live.name)
        if health and "missed" in health:
            yield "missed", f"{counted(health['missed'], 'tick')}, the last at {health['last_missed']}", False
        if self._reading:
            event = self._reading.event
            about = f", about {self._entity}" if self._entity else ""
            yield "event", f"{event.id}, {ago(event.time, self._now)}{about}", event.ok
        else:
            yield "event", "none yet", False
        for condition in conditions:
            yield "condition", condition["text"], condition["result"]
        if pattern := self._timer() or (self._judged and self._rule.pattern() and self._judged.decision.note):
            yield "pattern", pattern, None
        if guards:
            lifts = f" (lifts {ahead(guards.lifts_at, self._now)})" if guards.lifts_at else ""
            yield "guards", f"for a match now: {guards.message}{lifts}", guards.outcome is GuardOutcome.START
        if self._runs:
            found = self._fates.of(self._runs[0])
            yield "last run", found.text, found.cause is Cause.FIRED
        else:
            yield "last run", "none yet", None


def _how_to_send(source: Webhook, url: str) -> str:
    if source.auth.kind == "none":
        return f"send one: curl {url} --json '{{}}'"
    if source.auth.model_dump(exclude_none=True) == {"kind": "token"}:
        return f"send one: curl {url} -H \"Authorization: Bearer $(reactor token --webhook)\" --json '{{}}'"
    return (
        f"POST to {url} {source.auth.describe()}; a sender with a wrong secret gets 401, and leaves no event"
    )
