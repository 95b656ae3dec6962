"""What needs the owner now, what is due next, and how much has run."""

import heapq
import time
from collections import Counter, defaultdict
from typing import Annotated

from pydantic import Field

from executor.guards.ledger import DAEMON
from reactor import __version__
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.operations.base import Call, Role, operation
from reactor.operations.views import View, budget_view, moment
from reactor.rules.tasks import is_task_id, task_work
from reactor.runtime import Runtime
from reactor.store.records import Status
from reactor_core.parsing.json_text import clip

_SHOWN = 6
_APPROVALS_SHOWN = 20
_DESCRIBED = 120
_HOUR = 3600


@operation("GET", "/api/attention", Role.VIEWER)
async def attention(call: Call) -> View:
    """What waits for the owner, each kind as a `count` and its `first` few; and what is due next."""
    runtime = call.runtime
    by_state: defaultdict[RuleState, list[str]] = defaultdict(list)
    for name, live in runtime.registry.rules.items():
        by_state[runtime.registry.state(live)].append(name)
    active = set(by_state[RuleState.ACTIVE])
    unfinished = runtime.runs.open.values()
    asking = [run for run in unfinished if run.status is Status.AWAITING_APPROVAL]
    failing = [name for feed in runtime.feeds if feed.failures for name in feed.members if name in active]

    def named(names: list[str]) -> View:
        return {"count": len(names), "first": [_named(runtime, name) for name in names[:_SHOWN]]}

    running = len(runtime.runner.attempts)
    return {
        "approvals": {
            "count": len(asking),
            "first": [{"id": run.id, "rule": run.rule} for run in asking[:_APPROVALS_SHOWN]],
        },
        "unconfirmed": named(by_state[RuleState.UNCONFIRMED]),
        "suggested": named(by_state[RuleState.SUGGESTED]),
        "failing_sources": named(failing),
        "mistakes": {"count": len(runtime.registry.mistakes)},
        "due": _due(runtime, active),
        "rules": {state.value: len(by_state[state]) for state in RuleState},
        "running": running,
        "waiting": len(unfinished) - running,
    }


@operation("GET", "/api/overview")
async def overview(call: Call) -> View:
    """All of `/api/attention` with the errors themselves, and the budgets that are most used today."""
    runtime, now, view = call.runtime, time.time(), await attention(call)
    for each in view["failing_sources"]["first"]:
        each["error"] = runtime.feeds.of_rule[each["rule"]].error
    view["mistakes"]["first"] = [each.as_json() for each in runtime.registry.mistakes[:_SHOWN]]
    return {
        **view,
        "storage_problem": runtime.journal.problem,
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, now)),
        "budgets": _most_used_budgets(runtime, now),
    }


@operation("GET", "/api/activity", Role.VIEWER)
async def activity(call: Call, hours: Annotated[int, Field(ge=1, le=24 * 62)] = 24) -> list[View]:
    """The runs that ended in each of the last hours, and their tokens, by status. Idle hours are left out."""
    tallies = await call.runtime.reads.tallies(int(time.time() // _HOUR) - hours + 1)
    return [
        {"hour": moment(hour * _HOUR), "status": status, "runs": runs, "tokens": tokens}
        for hour, status, runs, tokens in tallies
    ]


def _due(runtime: Runtime, active: set[str]) -> list[View]:
    """Polls are left out: they come due all the time, and mostly start nothing."""
    coming = (
        (feed.due, name)
        for feed in runtime.feeds
        if feed.due and feed.primary_rule.definition.rule.source.kind == "cron"
        for name in feed.members
        if name in active
    )
    return [{**_named(runtime, name), "at": moment(due)} for due, name in heapq.nsmallest(_SHOWN, coming)]


def _named(runtime: Runtime, name: str) -> View:
    """A task's id says nothing, so its prompt stands in for a description."""
    rule = runtime.registry.get(name).definition.rule
    work = task_work(rule) if is_task_id(name) else None
    return {"rule": name, "description": clip(rule.description or (work[1] if work else ""), _DESCRIBED)}


def _most_used_budgets(runtime: Runtime, now: float) -> list[View]:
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
async def daemon_status(call: Call) -> View:
    """Rules by state, runs under way, today's spend, failing sources and mistakes in rule files."""
    runtime, registry = call.runtime, call.runtime.registry
    running = len(runtime.runner.attempts)
    return {
        "version": __version__,
        "url": runtime.url,
        "home": str(runtime.home.path),
        "started_at": moment(runtime.started),
        "timezone": str(runtime.zone),
        "model": runtime.settings.model,
        "storage_problem": runtime.journal.problem,
        "rules": Counter(registry.state(live).value for live in registry.rules.values()),
        "running": running,
        "waiting": len(runtime.runs.open) - running,
        "budget": budget_view(runtime.settings.budget, runtime.runs.ledger.spent(DAEMON, time.time())),
        "failing_sources": [
            {"rule": name, "error": feed.error}
            for feed in runtime.feeds
            if feed.failures
            for name in feed.members
        ],
        "mistakes": [mistake.as_json() for mistake in registry.mistakes],
    }
