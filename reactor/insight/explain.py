"""Why a rule did or did not fire: the answer first, then the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from typing_extensions import TypedDict

from conditions.matcher import Decision, Signal
from conditions.outline import why_unmatched
from executor.guards.policy import Reason
from executor.spec.work import Work
from reactor.engine.events.feeds import Feeds
from reactor.engine.events.matches import match_traits
from reactor.engine.events.refusals import RefusalCount
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleRegistry, RuleState
from reactor.engine.runs.manager import RunManager
from reactor.insight.conclusion import Cause, Conclusion
from reactor.insight.dry_run import DryRun, OutlineView, outline_views
from reactor.insight.guard_prediction import GuardOutcome, GuardPrediction, predict_guards
from reactor.insight.history import LastReading, RuleHistory
from reactor.insight.run_explainer import RunExplainer
from reactor.insight.views import ConditionView, condition_views
from reactor.store.reads import RunFilter
from reactor.store.records import EventRecord, Flag, RunRecord, Status
from reactor.store.state import Namespace
from reactor.words import ago, ahead, counted, sentence
from reactor_core import clock
from reactor_core.event import Json
from reactor_core.trace import StepKind

_RUNS_SEARCHED = 20


class Evidence(TypedDict):
    """One fact about a rule. `ok` says whether it speaks for firing, and is null if it is neutral."""

    topic: str
    text: str
    ok: bool | None
    depth: int
    """Above 0 for a condition inside a group."""


class _Fact(NamedTuple):
    topic: str
    text: str
    ok: bool | None
    depth: int = 0


class _Judged(NamedTuple):
    """What the conditions made of an event: each one's values, and all of them as a tree."""

    conditions: list[ConditionView]
    outline: list[OutlineView]


@dataclass(frozen=True, slots=True, kw_only=True)
class ExplainerServices:
    """The parts of the daemon that an explanation looks at."""

    history: RuleHistory
    registry: RuleRegistry
    feeds: Feeds
    runs: RunManager
    obstacles: Sequence[str]
    """Why the rule cannot run, if it cannot."""
    site: str
    """How links to the daemon begin."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """The answer, and all that it rests on."""

    answer: Conclusion
    evidence: list[Evidence]
    conditions: list[ConditionView]
    reading: EventRecord | None
    last_run: RunRecord | None
    guards: GuardPrediction | None


async def explain(services: ExplainerServices, live: LiveRule, last: LastReading | None) -> Explanation:
    reads = services.history.reads
    runs = await reads.runs(RunFilter(rules=[live.name]), _RUNS_SEARCHED)
    reading, dry_run, traced = None, None, None
    if last:
        reading, dry_run = last.record, DryRun.of(live, last.record.event, last.memory)
        if run := _run_of(reading, runs):
            traced = _traced_conditions(await reads.trace(run.number), reading.event.id)
    # A run that is newer than the last event was started by a timer, or by a person.
    timer_run = None
    if runs and (not reading or runs[0].event > reading.number):
        # A run that a person asked for says nothing about the source or the conditions.
        events = await reads.events([runs[0].event])
        timer_run = None if events and events[0].event.meta.get("manual") else runs[0]
    return _RuleExplainer(services, live, reading=reading, dry_run=dry_run, runs=runs).conclude(
        traced, timer_run
    )


def _run_of(reading: EventRecord, runs: Sequence[RunRecord]) -> RunRecord | None:
    return next((run for run in runs if run.event == reading.number), None)


def _traced_conditions(steps: list[dict[str, Json]], event: str) -> _Judged | None:
    """A run's trace has the verdicts as they were given, whatever has been edited since."""
    for at, step in enumerate(steps):
        if step["kind"] == StepKind.EVENT and step["data"].get("event") == event:
            following = takewhile(lambda each: each["kind"] == StepKind.CONDITION, steps[at + 1 :])
            if judged := [each for each in following if "result" in each["data"]]:
                return _Judged(
                    [each["data"] | {"text": each["text"]} for each in judged if "path" in each["data"]],
                    [
                        {"depth": each["data"].get("depth", 0), "text": each["text"], "ok": each["ok"]}
                        for each in judged
                    ],
                )
    return None


class _RuleExplainer:
    """Looks for the first thing that explains the rule, given its last event and its newest runs."""

    def __init__(
        self,
        services: ExplainerServices,
        live: LiveRule,
        *,
        reading: EventRecord | None,
        dry_run: DryRun | None,
        runs: list[RunRecord],
    ) -> None:
        self._services, self._live, self._rule = services, live, live.definition.rule
        self._reading, self._dry_run, self._runs = reading, dry_run, runs
        self._now = clock.now()
        self._state = services.registry.state(live)
        self._feed = services.feeds.of_rule.get(live.name)
        self._entity = live.matcher.entity(reading.event) if reading else ""
        self._match = Decision(Signal.FIRE, one_time=live.matcher.stateful)
        lane = match_traits(live, self._entity, self._match, recurs=False).lane
        self._run_explainer = RunExplainer(services.runs, live, lane, self._now)

    def conclude(self, traced: _Judged | None, timer_run: RunRecord | None) -> Explanation:
        conditions, outline = traced or self._judged_now()
        guards = self._guards_now()
        answer = self._of_state() or self._of_pending_approval() or self._outcome(timer_run)
        if answer.cause is not Cause.STATE and (refusal := self._refusal_words()):
            if answer.cause is Cause.NO_EVENT:
                answer = Conclusion(Cause.SOURCE, refusal)
            else:
                answer = Conclusion(answer.cause, f"{answer.text} {refusal}", answer.fix)
        if answer.cause is not Cause.STATE and (missing := self._of_missing_rules()):
            answer = Conclusion(Cause.SOURCE, f"{missing.text} {answer.text}", missing.fix)
        if answer.cause is not Cause.STATE and (mistake := self._of_broken_edit()):
            answer = Conclusion(Cause.MISTAKE, f"{mistake.text} {answer.text}", mistake.fix)
        facts = (_Fact(*each) for each in self._evidence(outline, guards))
        evidence = [Evidence(topic=topic, text=text, ok=ok, depth=depth) for topic, text, ok, depth in facts]
        return Explanation(
            answer=answer,
            evidence=evidence,
            conditions=conditions,
            reading=self._reading,
            last_run=next(iter(self._runs), None),
            guards=guards,
        )

    def _judged_now(self) -> _Judged:
        if not (dry_run := self._dry_run):
            return _Judged([], [])
        return _Judged(condition_views(dry_run.decision.verdicts), outline_views(dry_run.outline))

    def _of_state(self) -> Conclusion | None:
        name, state = self._live.name, self._state
        if state is RuleState.ACTIVE:
            return None
        if state is RuleState.PAUSED:
            why = self._services.registry.pauses[name]
            held = " Its one-time matches wait." if self._services.registry.listens(self._live) else ""
            return Conclusion(Cause.STATE, f"It is paused ({why}).{held}", f"run `reactor resume {name}`")
        if state is RuleState.DISABLED:
            return Conclusion(Cause.STATE, "It is disabled.", "set `enabled: true` in its definition")
        text = f"It is {state}: it does nothing until the owner agrees to it."
        return Conclusion(Cause.STATE, text, f"the owner runs `reactor confirm {name}`")

    def _of_missing_rules(self) -> Conclusion | None:
        served = self._services.registry.rules
        if not (
            missing := [f'"{name}"' for name in self._rule.source.followed_rules() if name not in served]
        ):
            return None
        text = f"It follows {' and '.join(missing)}, and no such rule is served."
        return Conclusion(Cause.SOURCE, text, 'correct "rule" in its source')

    def _of_broken_edit(self) -> Conclusion | None:
        """A file that no longer parses names no rule, so its mistakes are found by the file's name."""
        file = str(self._live.definition.provenance.file)
        for mistake in self._services.registry.mistakes:
            if mistake.rule == self._live.name or (mistake.rule is None and mistake.file == file):
                return Conclusion(
                    Cause.MISTAKE, "An edit is broken, so the last good version runs.", str(mistake)
                )
        return None

    def _outcome(self, timer_run: RunRecord | None) -> Conclusion:
        reading, dry_run, latest = self._reading, self._dry_run, next(iter(self._runs), None)
        if reading and (run := _run_of(reading, self._runs)):
            return self._run_explainer.of(run)
        if failing := self._of_failing_source():
            if not (reading and dry_run and dry_run.decision.matched):
                return failing
            # The rule watches for this failure, so it is not what keeps the rule from firing.
            found = self._of_conditions(reading, dry_run)
            return Conclusion(found.cause, f"{failing.text} {found.text}", found.fix)
        if timer_run:
            return self._run_explainer.of(timer_run)
        if self._rule.silence and not reading and (timer := self._timer_words()):
            return Conclusion(Cause.PATTERN, f"It fires on silence, and has had no event yet: {timer}.")
        if not (reading and dry_run):
            return self._of_no_event()
        found = self._of_conditions(reading, dry_run)
        # An older run that is held or went wrong is more likely what the user is looking for.
        if latest and latest.status not in (Status.SUCCEEDED, Status.CANCELLED):
            earlier = self._run_explainer.of(latest)
            return Conclusion(earlier.cause, f"{earlier.text} {found.text}", earlier.fix or found.fix)
        return found

    def _of_failing_source(self) -> Conclusion | None:
        if not (self._feed and self._feed.failures):
            return None
        text = (
            f"Its source is failing ({counted(self._feed.failures, 'failure')} in a row): {self._feed.error}"
        )
        return Conclusion(Cause.SOURCE, sentence(text), "fix what the error names; Reactor keeps trying")

    def _refusal_words(self) -> str | None:
        """If a hook has refused a delivery since the last one that it accepted."""
        if not (self._feed and self._feed.source.is_passive):
            return None
        refusals = RefusalCount.of(self._feed)
        if refusals.last <= (self._feed.last_read or (self._reading.event.time if self._reading else 0)):
            return None
        return f"The last delivery, {ago(refusals.last, self._now)}, was refused: {refusals.reason}"

    def _of_no_event(self) -> Conclusion:
        if due := self._next_due():
            text = f"Its source has had no event yet. The next is due {ahead(due, self._now)}."
            return Conclusion(Cause.NO_EVENT, text)
        reason = self._rule.source.why_silent(self._live.name, self._services.site)
        return Conclusion(Cause.NO_EVENT, sentence(reason.text), reason.fix)

    def _next_due(self) -> float | None:
        return self._feed.due if self._feed and self._state is RuleState.ACTIVE else None

    def _of_conditions(self, reading: EventRecord, dry_run: DryRun) -> Conclusion:
        decision, last = dry_run.decision, f"The last event, {ago(reading.event.time, self._now)},"
        if reading.flags & Flag.BASELINE:
            return Conclusion(
                Cause.CONDITIONS, f"{last} was only the baseline: the rule fires on what comes next."
            )
        if no_items := dry_run.items(self._services.history.settings.limits)[1]:
            return Conclusion(Cause.CONDITIONS, sentence(f"{last} matched, but {no_items}"))
        if dry_run.starts_run:
            text = f"{last} would match, but the rule was new, edited or paused at that time."
            return Conclusion(Cause.CONDITIONS, text, "wait for the next event, or use `reactor run`")
        if self._rule.silence:
            return Conclusion(
                Cause.PATTERN, sentence(f"It fires on silence: {self._timer_words() or decision.note}")
            )
        if decision.matched:
            return Conclusion(
                Cause.PATTERN, sentence(f"{last} matched, but {self._timer_words() or decision.note}")
            )
        lines = dry_run.outline
        causes = (line.verdict for line in lines if line.is_cause and line.verdict)
        hint = next((verdict.hint for verdict in causes if verdict.hint), None)
        why = why_unmatched(lines) or decision.note
        return Conclusion(Cause.CONDITIONS, sentence(f"{last} did not match: {why}"), hint)

    def _timer_words(self) -> str | None:
        """When a `for` or `silence` timer fires. It reads the state: the last event's note is old."""
        due = self._live.matcher.wake_at(self._services.history.memory_now(self._live, self._entity))
        if due is None or self._rule.count:
            return None
        unless = "no matching event comes" if self._rule.silence else "the match lasts"
        return f"it fires {ahead(due, self._now)} if {unless} until then"

    def _of_pending_approval(self) -> Conclusion | None:
        """Also for a run that was started by hand, since only the owner can end this wait."""
        run = self._services.runs.open.get(self._runs[0].number) if self._runs else None
        if run and run.asks and run.status is Status.AWAITING_APPROVAL:
            return self._run_explainer.of(self._runs[0])
        return None

    def _guards_now(self) -> GuardPrediction | None:
        if self._state is not RuleState.ACTIVE:
            return None
        runs, limits = self._services.runs, self._services.history.settings.limits
        found = predict_guards(
            runs, limits, self._live, entity=self._entity, decision=self._match, now=self._now
        )
        if found.outcome is GuardOutcome.START and (obstacles := self._services.obstacles):
            text = f"the guards would let it through, but the rule cannot run: {'; '.join(obstacles)}"
            return GuardPrediction(GuardOutcome.BLOCK, text, Reason.PREFLIGHT)
        return found

    def _evidence(
        self, outline: list[OutlineView], guards: GuardPrediction | None
    ) -> Iterator[tuple[str, str, bool | None] | _Fact]:
        yield "state", self._state.value, self._state is RuleState.ACTIVE
        if mistake := self._of_broken_edit():
            yield "edit", mistake.fix or "", False
        failing, due = self._of_failing_source(), self._next_due()
        coming = f"; next {ahead(due, self._now)}" if due else ""
        yield "source", failing.text if failing else self._rule.source.describe() + coming, not failing
        health = self._services.history.state_store.owners(Namespace.HEALTH).get(self._live.name)
        if health and "missed" in health:
            yield "missed", f"{counted(health['missed'], 'tick')}, the last at {health['last_missed']}", False
        if self._reading:
            event = self._reading.event
            about = f", about {self._entity}" if self._entity else ""
            yield "event", f"{event.id}, {ago(event.time, self._now)}{about}", event.ok
            if event.meta.get("truncated") is True:
                yield "pages", "the list has more pages than were read; raise source.pages to see them", None
        else:
            yield "event", "none yet", False
        for line in outline:
            yield _Fact("condition", line["text"], line["ok"], line["depth"])
        if pattern := self._timer_words() or (
            self._dry_run and self._rule.pattern() and self._dry_run.decision.note
        ):
            yield "pattern", pattern, None
        if guards:
            lifts = f" (lifts {ahead(guards.lifts_at, self._now)})" if guards.lifts_at else ""
            yield "guards", f"for a match now: {guards.message}{lifts}", guards.outcome is GuardOutcome.START
        yield "work", Work.describe(self._rule), None
        if self._runs:
            found = self._run_explainer.of(self._runs[0])
            asks = self._runs[0].status is Status.AWAITING_APPROVAL
            yield "last run", found.text, None if asks else found.cause is Cause.FIRED
        else:
            yield "last run", "none yet", None
