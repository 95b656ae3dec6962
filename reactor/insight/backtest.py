"""Replays events through a rule, and through its live version beside it, and reports what came of them."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from reactor.engine.live_rule import LiveRule
from reactor.insight.event_lines import GivenEvents, NumberedValues
from reactor.insight.pacing import Steps
from reactor.insight.samples import Sampler
from reactor.insight.simulation import Firing, Simulation, TypicalRun
from reactor.insight.views import Timestamp
from reactor.rules.schema import Rule
from reactor.settings import Settings
from reactor.store.event_reader import ReplayedEvent
from reactor.store.records import RunRecord
from reactor.words import counted, times
from reactor_core.clock import format_duration, rfc3339
from sources.base import Source

_FORECAST_SECONDS = 7 * 86400
_MAX_TICKS = 20_000
_MAX_UNPAIRED = _MAX_TICKS
_MAX_EXAMPLES = 10


class FiringView(TypedDict):
    """One run that would have started. `event` is null if a timer started it."""

    time: Timestamp
    event: str | None
    entity: str
    clearing: bool


class BacktestCounts(TypedDict):
    """How many events were replayed, and what became of their matches."""

    events: int
    runs: int
    blocked: int
    blocked_by: dict[str, int]
    waiting: int


class SpendEstimate(TypedDict):
    """The tokens that the runs would take, and what that number is based on."""

    total: int
    basis: Literal["none", "past-runs", "bound"]
    cost: NotRequired[float]
    text: str


class DifferenceExamples(TypedDict):
    """The latest runs that only one of two versions would have started."""

    only_draft: list[FiringView]
    only_live: list[FiringView]


class LiveComparison(BacktestCounts):
    """What the live version of the rule does with the same events."""

    changed: list[str]
    only_draft: int
    only_live: int
    examples: DifferenceExamples
    text: str


# "from" is a keyword, so a class cannot declare it.
_Period = TypedDict("_Period", {"from": Timestamp | None, "to": Timestamp | None})


class BacktestReport(BacktestCounts, _Period):
    """What one rule would have done with a series of events."""

    rule: str
    answer: str
    clears: int
    approvals: int
    fired: list[FiringView]
    tokens: int
    spend: SpendEstimate
    live: LiveComparison | None
    notes: list[str]


def typical_run(records: Sequence[RunRecord]) -> TypicalRun | None:
    """The typical length and spend of the runs that finished. Tokens stay 0 if none of them spent any."""
    done = [run for run in records if run.started and run.finished and run.reason is None]
    if not done:
        return None
    # A run that was retried or needed an approval spent much of its time waiting.
    seconds = median([(run.finished or 0) - (run.started or 0) for run in done if run.attempts == 1] or [0])
    if spent := [run for run in done if run.tokens]:
        tokens, cost = fmean(run.tokens for run in spent), fmean(run.cost for run in spent)
        return TypicalRun(seconds, round(tokens), cost)
    return TypicalRun(seconds)


@dataclass(slots=True)
class _UnpairedFirings:
    """The firings of one version that the other has not had for the same event."""

    count: int = 0
    unpaired: OrderedDict[object, Firing] = field(default_factory=OrderedDict)

    def add(self, other: "_UnpairedFirings", firing: Firing) -> None:
        key = (firing.event or firing.time, firing.entity, firing.clearing)
        if other.unpaired.pop(key, None):
            other.count -= 1
            return
        self.count += 1
        self.unpaired[key] = firing
        if len(self.unpaired) > _MAX_UNPAIRED:
            self.unpaired.popitem(last=False)

    def examples(self) -> list[FiringView]:
        return [_firing_view(firing) for firing in list(self.unpaired.values())[-_MAX_EXAMPLES:]]


class Backtest:
    """Simulates a draft, and beside it the `live` version of the rule if one is given.

    The methods that replay return `Steps`, and do nothing until those are run.
    """

    def __init__(
        self,
        draft: LiveRule,
        settings: Settings,
        *,
        live: LiveRule | None = None,
        typical: TypicalRun | None = None,
    ) -> None:
        self.notes: list[str] = []
        self._settings = settings
        self._typical = typical or TypicalRun()
        self._only_draft, self._only_live = ours, theirs = _UnpairedFirings(), _UnpairedFirings()
        if not draft.policy.starts_agent:
            self._typical = TypicalRun(self._typical.seconds)
        compared = live is not None and live is not draft
        self._draft = Simulation(
            draft,
            settings,
            typical=self._typical,
            on_firing=(lambda firing: ours.add(theirs, firing)) if compared else None,
        )
        self._live = None
        if live and compared:
            self._live = Simulation(
                live, settings, typical=typical, on_firing=lambda firing: theirs.add(ours, firing)
            )
        self._simulations = [each for each in (self._draft, self._live) if each]
        self._until: float | None = None
        self._is_forecast = False

    @property
    def events(self) -> int:
        return self._draft.tally.events

    def replay(self, arrivals: Iterable[ReplayedEvent]) -> Steps:
        for arrival in arrivals:
            for simulation in self._simulations:
                yield from simulation.receive(arrival)
            self._until = arrival.time

    def end_at(self, now: float) -> Steps:
        """Lets time pass from the last recorded event until now."""
        if self.events:
            self._until = now
            for simulation in self._simulations:
                yield from simulation.advance(now)

    def replay_given(self, values: NumberedValues, name: str, now: float) -> Steps:
        given = GivenEvents(self._draft.live, self._draft.ledger.zone, name, now)
        yield from self.replay(given.arrivals(values))
        for simulation in self._simulations:
            yield from simulation.drain()
        self.notes += given.notes()

    def forecast(self, now: float) -> Steps:
        """For a draft whose source is a schedule: each version gets its own coming ticks."""
        ends, self._is_forecast = now + _FORECAST_SECONDS, True
        schedule = self._draft.live.definition.rule.source
        for simulation in self._simulations:
            for tick in _ticks(simulation, schedule, now, ends):
                yield from simulation.receive(tick)
            if simulation is self._draft:
                whole = simulation.tally.events < _MAX_TICKS
                self._until = ends = max(ends, simulation.now) if whole else simulation.now
            yield from simulation.drain()
        self.notes.append(f"These are the schedule's ticks in the coming {format_duration(ends - now)}.")

    def report(self) -> BacktestReport:
        draft, tally = self._draft, self._draft.tally
        tokens = self._tokens()
        return {
            "rule": draft.live.name,
            "answer": self._answer(),
            **_counts(draft),
            "clears": tally.clears,
            "approvals": tally.approvals,
            "from": None if draft.began is None else rfc3339(draft.began),
            "to": None if self._until is None else rfc3339(self._until),
            "fired": [_firing_view(firing) for firing in tally.fired],
            "tokens": tokens["total"],
            "spend": tokens,
            "live": self._difference(self._live) if self._live else None,
            "notes": [*self.notes, *self._assumptions()],
        }

    def _answer(self) -> str:
        tally = self._draft.tally
        if not tally.events:
            return "There are no events to replay."
        over = counted(tally.events, "tick" if self._is_forecast else "event")
        would = (
            ("will fire", "will not fire")
            if self._is_forecast
            else ("would have fired", "would not have fired")
        )
        answer = f"Over {over} it {f'{would[0]} {times(tally.runs)}' if tally.runs else would[1]}"
        if blocked := tally.blocked.total():
            answer += f", with {counted(blocked, 'match', 'matches')} blocked ({_listed(tally.blocked)})"
        if waiting := self._draft.waiting:
            answer += f", and {waiting:,} more still waiting"
        return f"{answer}."

    def _tokens(self) -> SpendEstimate:
        tally, policy = self._draft.tally, self._draft.live.policy
        if not policy.starts_agent:
            return {"total": 0, "basis": "none", "text": "none: it starts no agent"}
        if typical := self._typical.tokens:
            text = f"about {tally.tokens:,}, at the {typical:,} that its past runs took on average"
            cost = round(tally.tokens * self._typical.cost / typical, 4)
            return {"total": tally.tokens, "basis": "past-runs", "cost": cost, "text": text}
        limits = (policy.budget.tokens_per_day, self._settings.budget.tokens_per_day)
        daily = [limit for limit in limits if limit is not None]
        per_run = policy.budget.tokens_per_run or 0
        most = sum(min([runs * per_run, *daily]) for runs in tally.runs_by_day.values())
        text = f"at most {most:,}: a bound from its budgets, as no past run shows what one takes"
        return {"total": most, "basis": "bound", "text": text}

    def _difference(self, live: Simulation) -> LiveComparison:
        before, after = live.live.definition.rule, self._draft.live.definition.rule
        changed = [
            about.alias or key
            for key, about in Rule.model_fields.items()
            if getattr(before, key) != getattr(after, key)
        ]
        gained, lost = self._only_draft.count, self._only_live.count
        if gained or lost:
            text = (
                f"fires {times(live.tally.runs)}; the draft adds {counted(gained, 'run')} and drops {lost:,}"
            )
        else:
            text = "fires on the same events"
        return {
            **_counts(live),
            "changed": changed,
            "only_draft": gained,
            "only_live": lost,
            "examples": {"only_draft": self._only_draft.examples(), "only_live": self._only_live.examples()},
            "text": text + (f" (changed: {', '.join(changed)})" if changed else ""),
        }

    def _assumptions(self) -> Iterator[str]:
        tally = self._draft.tally
        if tally.approvals:
            yield f"It asks for approval {times(tally.approvals)}; each is taken as given at once."
        if tally.runs and self._typical.seconds:
            yield f"A run is taken to last {format_duration(self._typical.seconds)}, as its past runs did."
        if 0 < (self._draft.live.policy.budget.tokens_per_run or 0) < self._typical.tokens:
            yield "Its past runs took more than guards.budget.tokens_per_run, so runs would be cut short."


def _ticks(simulation: Simulation, schedule: Source, now: float, ends: float) -> Iterator[ReplayedEvent]:
    """The ticks up to `ends`, and in any case the first.

    Their payloads come from the draft's `schedule`, since the live version may be a poll, which has no tick.
    """
    source, zone = simulation.live.definition.rule.source, simulation.ledger.zone
    sampler, slot = Sampler(simulation.live), now
    for count in range(_MAX_TICKS):
        following = source.next_time(slot, zone, anchor=now)
        if following is None or (count and following > ends):
            return
        slot = following
        yield ReplayedEvent(slot, sampler.reading(schedule.tick(slot).payload), f"tick {rfc3339(slot)}")


def _counts(simulation: Simulation) -> BacktestCounts:
    tally = simulation.tally
    return {
        "events": tally.events,
        "runs": tally.runs,
        "blocked": tally.blocked.total(),
        "blocked_by": dict(tally.blocked),
        "waiting": simulation.waiting,
    }


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{reason} {count:,}" for reason, count in counts.most_common())


def _firing_view(firing: Firing) -> FiringView:
    return {
        "time": rfc3339(firing.time),
        "event": firing.event,
        "entity": firing.entity,
        "clearing": firing.clearing,
    }
