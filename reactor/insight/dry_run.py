"""What a rule makes of one event, and what it would then do. Nothing is changed."""

from dataclasses import dataclass

from typing_extensions import TypedDict

from conditions.items import why_no_items
from conditions.matcher import Decision, Memory, Signal
from conditions.outline import OutlineLine, outline, why_unmatched
from executor.attempt.executor import Executor
from executor.spec.request import RunRequest
from reactor.engine.events.items import item_variables
from reactor.engine.events.matches import starts_run
from reactor.engine.live_rule import LiveRule
from reactor.insight.guard_prediction import GuardsView
from reactor.insight.samples import Sampler
from reactor.insight.views import (
    ConditionView,
    EventView,
    WorkStepView,
    condition_views,
    event_view,
    work_views,
)
from reactor.words import counted, sentence
from reactor_core.errors import InvalidInput
from reactor_core.event import Event, Json, Reading
from reactor_core.limits import Limits


class OutlineView(TypedDict):
    """A condition or a group. `ok` says whether it speaks for firing, and is null if it is neutral."""

    depth: int
    text: str
    ok: bool | None


class DryRunReport(TypedDict):
    """Whether an event would start a run, what each condition saw, and what would run."""

    rule: str
    matched: bool
    fires: bool
    clears: bool
    answer: str
    note: str
    event: EventView
    conditions: list[ConditionView]
    outline: list[OutlineView]
    work: list[WorkStepView]
    guards: GuardsView | None


@dataclass(frozen=True, slots=True)
class DryRun:
    """A rule's decision on one event, with the verdict of every condition."""

    live: LiveRule
    event: Event
    decision: Decision

    @classmethod
    def of(cls, live: LiveRule, event: Event, memory: Memory | None) -> "DryRun":
        return cls(live, event, live.matcher.explain(event, memory, event.time))

    @property
    def fires(self) -> bool:
        return self.decision.signal is Signal.FIRE

    @property
    def starts_run(self) -> bool:
        return starts_run(self.live, self.decision)

    @property
    def outline(self) -> list[OutlineLine]:
        return outline(self.live.matcher.conditions, self.decision.verdicts)

    def items(self, limits: Limits) -> tuple[list[dict[str, Json]], str]:
        """Under `for_each`, the variables of each run. If there is none, also why."""
        for_each, event = self.live.for_each, self.event
        if not for_each or not self.decision.matched:
            return [], ""
        try:
            items = item_variables(for_each, event.payload, self.decision.variables, limits)
        except InvalidInput as refusal:
            return [], str(refusal)
        return items, "" if items else why_no_items(for_each, event)

    def report(self, executor: Executor) -> DryRunReport:
        """The work is also shown for a match that must first last or repeat."""
        event, decision = self.event, self.decision
        clearing = self.starts_run and not self.fires
        items, no_items = self.items(executor.limits)
        variables = items[0] if items else decision.variables
        has_work = (decision.matched or self.starts_run) and not no_items
        request = RunRequest(
            "run-0", self.live.plan, event, clearing=clearing, events=(event,), variables=variables
        )
        return {
            "rule": self.live.name,
            "matched": decision.matched is True,
            "fires": self.fires and not no_items,
            "clears": clearing,
            "answer": self._answer(len(items), no_items),
            "note": decision.note,
            "event": event_view(event),
            "conditions": condition_views(decision.verdicts),
            "outline": outline_views(self.outline),
            "work": work_views(executor, request) if has_work else [],
            "guards": None,
        }

    def _answer(self, items: int, no_items: str) -> str:
        decision = self.decision
        if no_items:
            return sentence(f"It matches, but nothing would run: {no_items}")
        if items and self.fires:
            return f"It would start {counted(items, 'run')}, one for each item. The first is shown."
        if self.starts_run:
            return "It would fire." if self.fires else "The match would end, so on_clear would run."
        if decision.matched:
            return sentence(f"It matches, but would not fire now: {decision.note}")
        return sentence(f"It would not fire: {why_unmatched(self.outline) or decision.note}")


def event_of(reading: Reading, now: float) -> Event:
    return Event("evt-0", now, reading.payload, reading.meta, reading.entity)


def memory_after(live: LiveRule, previous: Json, event: Event) -> Memory | None:
    """What a rule that has seen only `previous` knows when the event comes."""
    meta = {"path": event.entity} if event.entity else None
    before = event_of(Sampler(live).reading(previous, meta), event.time)
    if live.matcher.entity(before) != live.matcher.entity(event):
        return None
    return live.matcher.decide(before, None, event.time).memory


def outline_views(lines: list[OutlineLine]) -> list[OutlineView]:
    return [{"depth": line.depth, "text": line.text, "ok": line.ok} for line in lines]
