"""The parts of a reply that several operations share: rules, runs, budgets and mistakes.

The owner gets every key. Those marked `NotRequired` are left out for an agent that asks about
a rule which is not its own, and it gets `withheld` in their place.
"""

from collections.abc import Iterable, Mapping
from typing import NotRequired, TypeVar, cast

from typing_extensions import TypedDict

from executor.guards.config import DailyBudget, Risk
from executor.guards.ledger import Spend
from executor.guards.policy import Stage
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.views import Timestamp
from reactor.insight.waits import why_queued
from reactor.rules.definition import Origin
from reactor.rules.loading.result import Mistake
from reactor.runtime import Runtime
from reactor.store.records import RunRecord, Status, event_id, run_id
from reactor.store.state import Namespace
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.event import Json
from reactor_core.parsing.json_text import undump

AnyView = TypeVar("AnyView", bound=Mapping[str, Json])


class RunView(TypedDict):
    """A run: its status, what it spent and what came of it."""

    id: str
    rule: str
    status: Status
    reason: str | None
    failure: str | None
    attempts: int
    tokens: int
    cost: float
    count: int
    summary: NotRequired[str]
    output: NotRequired[Json]
    message: NotRequired[str]
    waits_for: NotRequired[str]
    """What holds a queued run back."""
    event_id: NotRequired[str]
    created_at: Timestamp
    started_at: Timestamp | None
    finished_at: Timestamp | None
    duration: float | None
    """The seconds of work, without the waits for a retry or a review. Null until it has ended."""
    withheld: NotRequired[str]


class BudgetLimits(TypedDict, total=False):
    """The limits that are set. Cost is in US dollars."""

    runs_per_day: int
    tokens_per_day: int
    cost_per_day: float
    tokens_per_run: int


class SpendView(TypedDict):
    """What has been spent. Cost is in US dollars."""

    runs: int
    tokens: int
    cost: float


class BudgetView(TypedDict):
    """A budget, and how much of it is used today."""

    limits: BudgetLimits
    today: SpendView


class SourceHealthView(TypedDict):
    """Whether a rule's source can be read. `missed` is there once a schedule has missed a time.

    `refused` is there once a hook has refused a delivery, with the time and the reason of the last.
    """

    ok: bool
    error: NotRequired[str | None]
    failures: NotRequired[int]
    last_read_at: NotRequired[Timestamp | None]
    missed: NotRequired[int]
    last_missed: NotRequired[Timestamp]
    refused: NotRequired[int]
    last_refused: NotRequired[Timestamp]
    refused_because: NotRequired[str]


class RuleView(TypedDict):
    """A rule as a list shows it: its state, its source's health and its last run."""

    name: str
    description: str
    state: RuleState
    paused_because: NotRequired[str | None]
    source: str
    hook: NotRequired[str | None]
    agent: bool
    risk: Risk
    origin: Origin
    file: NotRequired[str | None]
    line: NotRequired[int | None]
    session: NotRequired[str | None]
    next_at: Timestamp | None
    health: SourceHealthView
    obstacles: NotRequired[list[str]]
    """What would block each run of it, such as a missing model."""
    running: int
    waiting: int
    last_run: RunView | None
    withheld: NotRequired[str]


class MistakeView(TypedDict):
    """A mistake in a rule file, and where it is. `text` says both in one line."""

    file: str
    line: int | None
    path: list[str | int]
    rule: str | None
    message: str
    text: str


def redacted(runtime: Runtime, view: AnyView) -> AnyView:
    """The view with every known secret masked."""
    masked: AnyView = runtime.services.environment.redact(view)
    return masked


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else rfc3339(seconds)


def run_view(record: RunRecord) -> RunView:
    return {
        "id": run_id(record.number),
        "rule": record.rule,
        "status": record.status,
        "reason": record.reason,
        "failure": record.failure,
        "attempts": record.attempts,
        "tokens": record.tokens,
        "cost": round(record.cost, 6),
        "count": record.count,
        "summary": record.summary,
        "output": record.output and undump(record.output),
        "message": record.message,
        "event_id": event_id(record.event),
        "created_at": rfc3339(record.created),
        "started_at": timestamp(record.started),
        "finished_at": timestamp(record.finished),
        "duration": record.duration and round(record.duration, 4),
    }


def current_run_view(runtime: Runtime, record: RunRecord) -> RunView:
    """With what only the running daemon knows: why a queued run waits."""
    view, run = run_view(record), runtime.runs.open.get(record.number)
    if run and record.status is Status.QUEUED and run.stage in (Stage.GATHERING, Stage.WAITING):
        live = runtime.registry.rules.get(run.rule)
        why = why_queued(runtime.runs, live, run, clock.now()) if live else "its rule is not being served."
        view["waits_for"] = why
    return view


def budget_view(budget: DailyBudget, spend: Spend) -> BudgetView:
    return {
        "limits": cast(BudgetLimits, budget.model_dump(exclude_none=True)),
        "today": {"runs": spend.runs, "tokens": spend.tokens, "cost": round(spend.cost, 6)},
    }


def mistake_views(mistakes: Iterable[Mistake]) -> list[MistakeView]:
    return [cast(MistakeView, mistake.as_json()) for mistake in mistakes]


def has_words(live: LiveRule, search: str) -> bool:
    """Whether each word is in the rule's name, description or kind of source."""
    rule = live.definition.rule
    text = f"{live.name} {rule.description} {rule.source.kind}".casefold()
    return all(word in text for word in search.casefold().split())


def next_times(runtime: Runtime, live: LiveRule, count: int) -> list[float]:
    if runtime.registry.state(live) is not RuleState.ACTIVE:
        return []
    source, feed, now = live.definition.rule.source, runtime.feeds.of_rule.get(live.name), clock.now()
    if feed and feed.due and feed.due > now:  # An interval counts from the source's start, not from now.
        return [feed.due, *source.next_times(feed.due, runtime.zone, count - 1)]
    return source.next_times(now, runtime.zone, count)


def health_view(runtime: Runtime, live: LiveRule) -> SourceHealthView:
    feed = runtime.feeds.of_rule.get(live.name)
    view: SourceHealthView = {
        "ok": not (feed and feed.failures),
        "error": feed.error if feed else None,
        "failures": feed.failures if feed else 0,
        "last_read_at": timestamp(feed.last_read if feed else None),
    }
    if stored := runtime.state_store.owners(Namespace.HEALTH).get(live.name):
        view["missed"], view["last_missed"] = stored["missed"], stored["last_missed"]
    if feed and feed.source.is_passive and (refusals := runtime.webhooks.refusals.count_of(feed)).count:
        view["refused"], view["last_refused"] = refusals.count, rfc3339(refusals.last)
        view["refused_because"] = refusals.reason
    return view


def rule_view(runtime: Runtime, live: LiveRule, latest: RunRecord | None) -> RuleView:
    rule, provenance = live.definition.rule, live.definition.provenance
    queue, hook_path = runtime.runs.queues[live.name], rule.source.hook_path(live.name)
    return {
        "name": live.name,
        "description": rule.description,
        "state": runtime.registry.state(live),
        "paused_because": runtime.registry.pauses.get(live.name),
        "source": rule.source.kind,
        "hook": hook_path and f"/hooks{hook_path}",
        "agent": live.policy.starts_agent,
        "risk": rule.risk,
        "origin": provenance.origin,
        "file": str(provenance.file) if provenance.file else None,
        "line": live.definition.line,
        "session": provenance.session,
        "next_at": next(map(rfc3339, next_times(runtime, live, 1)), None),
        "health": health_view(runtime, live),
        "obstacles": runtime.needs.readiness.obstacles.get(live.name, []),
        "running": queue.running,
        "waiting": len(queue.entries) - queue.running,
        "last_run": run_view(latest) if latest else None,
    }
