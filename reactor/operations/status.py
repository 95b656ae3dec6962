"""Reports on the daemon as a whole: its status, what waits for the owner, its activity, and the doctor."""

import heapq
import time
from collections import Counter, defaultdict
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from executor.guards.ledger import DAEMON
from reactor import __version__
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.engine.runs.review import pending_review
from reactor.insight.doctor import Diagnosis, DiagnosisView, Health, examine_machine, examine_rules
from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.views import BudgetView, MistakeView, budget_view, mistake_views, redacted
from reactor.permissions.ownership import Role
from reactor.rules.tasks import is_task_id, task_work
from reactor.runtime import Runtime
from reactor.store.records import Status
from reactor_core.clock import rfc3339
from reactor_core.parsing.json_text import clip

_SHOWN = 6
_APPROVALS_SHOWN = 20
_MAX_DESCRIPTION_LENGTH = 120
_HOUR = 3600


class Counted(TypedDict):
    """How many there are of something."""

    count: int


class RunReference(TypedDict):
    """A run that waits for the owner. With `review`, it waits with a change that it has made."""

    id: str
    rule: str
    review: bool


class DescribedRule(TypedDict):
    """A rule, and a short description of it."""

    rule: str
    description: str


class DueRule(DescribedRule):
    """A scheduled rule, and its next time."""

    at: Timestamp


class SourceError(TypedDict):
    """A rule whose source is failing, and the last error."""

    rule: str
    error: str | None


class FailingRule(DescribedRule, SourceError):
    """A rule whose source is failing, with its description and the last error."""


class FirstRuns(Counted):
    """A number of runs, and the first few of them."""

    first: list[RunReference]


class FirstRules(Counted):
    """A number of rules, and the first few of them."""

    first: list[DescribedRule]


class FirstFailingRules(Counted):
    """The number of rules whose sources are failing, and the first few of them."""

    first: list[FailingRule]


class FirstMistakes(Counted):
    """The number of mistakes in rule files, and the first few of them."""

    first: list[MistakeView]


class RuleBudget(BudgetView):
    """One rule's budget, and how much of it is used today."""

    rule: str


class _Workload(TypedDict):
    rules: dict[RuleState, int]
    running: int
    waiting: int


class _Pending(_Workload):
    approvals: FirstRuns
    unconfirmed: FirstRules
    suggested: FirstRules
    due: list[DueRule]


class Attention(_Pending):
    """What waits for the owner, and what is due next. It has no error texts, which may hold secrets."""

    failing_sources: FirstRules
    mistakes: Counted


class Overview(_Pending):
    """What waits for the owner, with the error texts and today's most used budgets."""

    failing_sources: FirstFailingRules
    mistakes: FirstMistakes
    storage_problem: str | None
    budget: BudgetView
    budgets: list[RuleBudget]


class HourlyActivity(TypedDict):
    """The runs that ended in one hour with one status."""

    hour: Timestamp
    status: Status
    runs: int
    tokens: int


class DaemonStatus(_Workload):
    """The daemon: where it runs, what it is doing, and all that is wrong."""

    version: str
    url: str | None
    home: str
    started_at: Timestamp
    timezone: str
    model: str | None
    storage_problem: str | None
    budget: BudgetView
    failing_sources: list[SourceError]
    mistakes: list[MistakeView]


@operation("GET", "/api/attention", Role.VIEWER)
async def attention(call: Call) -> Attention:
    """What waits for the owner, each kind as a `count` and its `first` few; and what is due next."""
    runtime = call.runtime
    by_state: defaultdict[RuleState, list[str]] = defaultdict(list)
    for name, live in runtime.registry.rules.items():
        by_state[runtime.registry.state(live)].append(name)
    active = set(by_state[RuleState.ACTIVE])
    unfinished = runtime.runs.open.values()
    asking = [run for run in unfinished if run.status is Status.AWAITING_APPROVAL]
    failing = [name for feed in runtime.feeds if feed.failures for name in feed.rules if name in active]

    def first_of(names: list[str]) -> FirstRules:
        return {"count": len(names), "first": [_described(runtime, name) for name in names[:_SHOWN]]}

    running = len(runtime.runner.attempts)
    return {
        "approvals": {
            "count": len(asking),
            "first": [
                {"id": run.id, "rule": run.rule, "review": bool(pending_review(run))}
                for run in asking[:_APPROVALS_SHOWN]
            ],
        },
        "unconfirmed": first_of(by_state[RuleState.UNCONFIRMED]),
        "suggested": first_of(by_state[RuleState.SUGGESTED]),
        "failing_sources": first_of(failing),
        "mistakes": {"count": len(runtime.registry.mistakes)},
        "due": _due(runtime, active),
        "rules": {state: len(by_state[state]) for state in RuleState},
        "running": running,
        "waiting": len(unfinished) - running,
    }


@operation("GET", "/api/overview")
async def overview(call: Call) -> Overview:
    """All of `/api/attention` with the errors themselves, and the budgets that are most used today."""
    runtime, now, view = call.runtime, time.time(), await attention(call)
    failing, mistakes = view["failing_sources"], runtime.registry.mistakes
    return {
        **view,
        "failing_sources": {
            "count": failing["count"],
            "first": [
                {**each, "error": runtime.feeds.of_rule[each["rule"]].error} for each in failing["first"]
            ],
        },
        "mistakes": {"count": len(mistakes), "first": mistake_views(mistakes[:_SHOWN])},
        "storage_problem": runtime.journal.problem,
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, now)),
        "budgets": _most_used_budgets(runtime, now),
    }


@operation("GET", "/api/activity", Role.VIEWER)
async def activity(call: Call, hours: Annotated[int, Field(ge=1, le=24 * 62)] = 24) -> list[HourlyActivity]:
    """The runs that ended in each of the last hours, and their tokens, by status. Idle hours are left out."""
    tallies = await call.runtime.reads.tallies(int(time.time() // _HOUR) - hours + 1)
    return [
        {"hour": rfc3339(hour * _HOUR), "status": Status(status), "runs": runs, "tokens": tokens}
        for hour, status, runs, tokens in tallies
    ]


def _due(runtime: Runtime, active: set[str]) -> list[DueRule]:
    """Polls are left out: they come due all the time, and mostly start nothing."""
    coming = (
        (feed.due, name)
        for feed in runtime.feeds
        if feed.due and feed.primary_rule.definition.rule.source.is_schedule
        for name in feed.rules
        if name in active
    )
    return [
        {**_described(runtime, name), "at": rfc3339(due)} for due, name in heapq.nsmallest(_SHOWN, coming)
    ]


def _described(runtime: Runtime, name: str) -> DescribedRule:
    """A task's id says nothing, so its prompt stands in for a description."""
    rule = runtime.registry.get(name).definition.rule
    work = task_work(rule) if is_task_id(name) else None
    return {
        "rule": name,
        "description": clip(rule.description or (work[1] if work else ""), _MAX_DESCRIPTION_LENGTH),
    }


def _most_used_budgets(runtime: Runtime, now: float) -> list[RuleBudget]:
    ledger = runtime.runs.ledger

    def share(live: LiveRule) -> float:
        budget = live.policy.budget
        limits = (budget.runs_per_day, budget.tokens_per_day, budget.cost_per_day)
        if not any(limits):
            return 0
        spend = ledger.spent(live.name, now)
        used = (spend.runs, spend.tokens, spend.cost)
        return max(amount / limit for amount, limit in zip(used, limits, strict=True) if limit)

    most = heapq.nlargest(_SHOWN // 2, filter(share, runtime.registry.rules.values()), key=share)
    return [
        {"rule": live.name, **budget_view(live.policy.budget, ledger.spent(live.name, now))} for live in most
    ]


@operation("GET", "/api/status")
async def daemon_status(call: Call) -> DaemonStatus:
    """Rules by state, runs under way, today's spend, failing sources and mistakes in rule files."""
    runtime, registry = call.runtime, call.runtime.registry
    running = len(runtime.runner.attempts)
    return {
        "version": __version__,
        "url": runtime.url,
        "home": str(runtime.home.path),
        "started_at": rfc3339(runtime.started),
        "timezone": str(runtime.zone),
        "model": runtime.settings.model,
        "storage_problem": runtime.journal.problem,
        "rules": Counter(registry.state(live) for live in registry.rules.values()),
        "running": running,
        "waiting": len(runtime.runs.open) - running,
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, time.time())),
        "failing_sources": [
            {"rule": name, "error": feed.error}
            for feed in runtime.feeds
            if feed.failures
            for name in feed.rules
        ],
        "mistakes": mistake_views(registry.mistakes),
    }


@operation("GET", "/api/doctor")
async def doctor(call: Call) -> list[DiagnosisView]:
    """Home, disk, database, model, sandbox and every rule's preflight, as the daemon finds them."""
    runtime, registry = call.runtime, call.runtime.registry
    found = [Diagnosis("daemon", Health.OK, f"version {__version__} at {runtime.url}")]
    found += await examine_machine(runtime.home, runtime.settings, runtime.services)
    if runtime.journal.problem:
        found.append(Diagnosis("database", Health.FAULT, runtime.journal.problem))
    found += [Diagnosis("rule file", Health.FAULT, str(each), each.rule) for each in registry.mistakes]
    for feed in runtime.feeds:
        if feed.failures:
            text = f"its source is failing: {feed.error}"
            found += [Diagnosis("rule", Health.WARNING, text, name) for name in feed.rules]
    found += await examine_rules(list(registry.rules.values()), runtime.executor, runtime.services)
    return [redacted(runtime, each.as_json()) for each in found]
