"""Reports on the daemon as a whole: its status, what waits for the owner, and its activity."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from executor.guards.ledger import DAEMON
from reactor import __version__
from reactor.engine.live_rule import LiveRule
from reactor.engine.needs import Need, NeedKind
from reactor.engine.rules.registry import RuleState
from reactor.insight.views import Timestamp
from reactor.operations.base import Call, operation
from reactor.operations.needs import (
    MAX_LISTED_OF_A_KIND,
    NeedList,
    NeedView,
    first_of_each_kind,
    need_list,
    need_view,
    public_need_view,
)
from reactor.operations.views import BudgetView, MistakeView, budget_view, mistake_views
from reactor.permissions.ownership import Role
from reactor.rules.tasks import is_task_id, task_work
from reactor.runtime import Runtime
from reactor.store.records import Status
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.parsing.json_text import clip

_SHOWN = 6
_NEEDS_IN_ATTENTION = 20
_MAX_DESCRIPTION_LENGTH = 120
_HOUR = 3600
_GROUPS: dict[str, str] = {
    NeedKind.APPROVAL: "approvals",
    NeedKind.REVIEW: "approvals",
    NeedKind.CONFIRMATION: "unconfirmed",
    NeedKind.SUGGESTION: "suggested",
    NeedKind.SOURCE: "failing_sources",
    NeedKind.MISTAKE: "mistakes",
}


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


class DescribedNeed(NeedView):
    """Something that needs the owner, with a short description of its rule."""

    description: str


class NeedGroup(TypedDict):
    """How many things of some kinds need the owner, and the first of them."""

    count: int
    first: list[DescribedNeed]


class RuleBudget(BudgetView):
    """One rule's budget, and how much of it is used today."""

    rule: str


class _Workload(TypedDict):
    rules: dict[RuleState, int]
    running: int
    waiting: int


class Attention(_Workload):
    """The list of what needs the owner, in groups, and what is due next. `problems` has all other kinds."""

    approvals: NeedGroup
    unconfirmed: NeedGroup
    suggested: NeedGroup
    failing_sources: NeedGroup
    mistakes: NeedGroup
    problems: NeedGroup
    due: list[DueRule]
    scheduled: int
    """How many rules have a next time. `due` has the first few."""


class Overview(Attention):
    """What needs the owner, with its texts, and today's most used budgets."""

    timezone: str
    """A day of the budgets is a day in this zone."""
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
    needs: NeedList
    failing_sources: list[SourceError]
    mistakes: list[MistakeView]


@operation("GET", "/api/attention", Role.VIEWER)
async def attention(call: Call) -> Attention:
    """What needs the owner, each group as a `count` and its `first` few; and what is due next.

    It has no texts, which may hold secrets.
    """
    return await _attention(call.runtime, public_need_view, _NEEDS_IN_ATTENTION)


@operation("GET", "/api/overview")
async def overview(call: Call) -> Overview:
    """All of `/api/attention` with the texts, and the budgets that are most used today."""
    runtime, now = call.runtime, clock.now()
    return {
        **await _attention(runtime, partial(need_view, runtime), MAX_LISTED_OF_A_KIND),
        "timezone": str(runtime.zone),
        "storage_problem": runtime.journal.problem,
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, now)),
        "budgets": _most_used_budgets(runtime, now),
    }


async def _attention(runtime: Runtime, view: Callable[[Need], NeedView], most: int) -> Attention:
    groups: defaultdict[str, list[Need]] = defaultdict(list)
    for need in await runtime.needs.all():
        groups[_GROUPS.get(need.kind, "problems")].append(need)

    def group(name: str) -> NeedGroup:
        first = first_of_each_kind(groups[name], most)
        return {
            "count": len(groups[name]),
            "first": [{**view(need), "description": _description(runtime, need.rule)} for need in first],
        }

    states = {name: runtime.registry.state(live) for name, live in runtime.registry.rules.items()}
    counts, running = Counter(states.values()), len(runtime.runner.attempts)
    coming = _coming(runtime, {name for name, state in states.items() if state is RuleState.ACTIVE})
    return {
        "approvals": group("approvals"),
        "unconfirmed": group("unconfirmed"),
        "suggested": group("suggested"),
        "failing_sources": group("failing_sources"),
        "mistakes": group("mistakes"),
        "problems": group("problems"),
        "due": [
            {"rule": name, "description": _description(runtime, name), "at": rfc3339(due)}
            for due, name in heapq.nsmallest(_SHOWN, coming)
        ],
        "scheduled": len(coming),
        "rules": {state: counts[state] for state in RuleState},
        "running": running,
        "waiting": len(runtime.runs.open) - running,
    }


@operation("GET", "/api/activity", Role.VIEWER)
async def activity(call: Call, hours: Annotated[int, Field(ge=1, le=24 * 62)] = 24) -> list[HourlyActivity]:
    """The runs that ended in each of the last hours, and their tokens, by status. Idle hours are left out."""
    tallies = await call.runtime.reads.tallies(int(clock.now() // _HOUR) - hours + 1)
    return [
        {"hour": rfc3339(hour * _HOUR), "status": Status(status), "runs": runs, "tokens": tokens}
        for hour, status, runs, tokens in tallies
    ]


def _coming(runtime: Runtime, active: set[str]) -> list[tuple[float, str]]:
    """Polls are left out: they come due all the time, and mostly start nothing."""
    return [
        (feed.due, name)
        for feed in runtime.feeds
        if feed.due and feed.primary_rule.definition.rule.source.is_schedule
        for name in feed.rules
        if name in active
    ]


def _description(runtime: Runtime, name: str | None) -> str:
    """A task's id says nothing, so its prompt stands in for a description."""
    if (live := runtime.registry.rules.get(name or "")) is None:
        return ""
    rule = live.definition.rule
    work = task_work(rule) if is_task_id(live.name) else None
    return str(clip(rule.description or (work[1] if work else ""), _MAX_DESCRIPTION_LENGTH))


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
    """Rules by state, runs under way, today's spend, and in `needs` the list of what needs the owner."""
    runtime, registry = call.runtime, call.runtime.registry
    needs = need_list(runtime, await runtime.needs.all())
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
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, clock.now())),
        "needs": needs,
        "failing_sources": [
            {"rule": name, "error": feed.error}
            for feed in runtime.feeds
            if feed.failures
            for name in feed.rules
        ],
        "mistakes": mistake_views(registry.mistakes),
    }
