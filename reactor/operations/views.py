"""Rules, runs and events as users see them in JSON."""

import time

from executor.guards.config import DailyBudget
from executor.guards.ledger import Spend
from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.runtime import Runtime
from reactor.store.records import RunRecord, event_id, run_id
from reactor.store.state import Namespace
from reactor_core.clock import rfc3339
from reactor_core.event import Json

View = dict[str, Json]


def moment(seconds: float | None) -> str | None:
    return None if seconds is None else rfc3339(seconds)


def run_view(record: RunRecord) -> View:
    return {
        "id": run_id(record.number),
        "rule": record.rule,
        "status": record.status.value,
        "reason": record.reason,
        "failure": record.failure,
        "attempts": record.attempts,
        "tokens": record.tokens,
        "cost": round(record.cost, 6),
        "count": record.count,
        "summary": record.summary,
        "message": record.message,
        "event_id": event_id(record.event),
        "created_at": moment(record.created),
        "started_at": moment(record.started),
        "finished_at": moment(record.finished),
    }


def budget_view(budget: DailyBudget, spend: Spend) -> View:
    used = {"runs": spend.runs, "tokens": spend.tokens, "cost": round(spend.cost, 6)}
    return {"limits": budget.model_dump(exclude_none=True), "today": used}


def next_times(runtime: Runtime, live: LiveRule, count: int) -> list[float]:
    if runtime.registry.state(live) is not RuleState.ACTIVE:
        return []
    source, feed, now = live.definition.rule.source, runtime.feeds.of_rule.get(live.name), time.time()
    if feed and feed.due and feed.due > now:  # An interval counts from the source's start, not from now.
        return [feed.due, *source.next_times(feed.due, runtime.zone, count - 1)]
    return source.next_times(now, runtime.zone, count)


def health_view(runtime: Runtime, live: LiveRule) -> View:
    feed = runtime.feeds.of_rule.get(live.name)
    return {
        "ok": not (feed and feed.failures),
        "error": feed and feed.error,
        "failures": feed.failures if feed else 0,
        "last_read_at": moment(feed.last_read if feed else None),
        **runtime.state_store.owners(Namespace.HEALTH).get(live.name, {}),
    }


def rule_view(runtime: Runtime, live: LiveRule, latest: RunRecord | None) -> View:
    rule, provenance = live.definition.rule, live.definition.provenance
    queue = runtime.runs.queues[live.name]
    return {
        "name": live.name,
        "description": rule.description,
        "state": runtime.registry.state(live).value,
        "paused_because": runtime.registry.pauses.get(live.name),
        "source": rule.source.kind,
        "hook": f"/hooks{live.channel}" if rule.source.kind == "webhook" else None,
        "agent": live.policy.starts_agent,
        "risk": rule.risk.value,
        "origin": provenance.origin.value,
        "file": provenance.file and str(provenance.file),
        "line": live.definition.line,
        "session": provenance.session,
        "next_at": next(map(rfc3339, next_times(runtime, live, 1)), None),
        "health": health_view(runtime, live),
        "running": queue.running,
        "waiting": len(queue.entries) - queue.running,
        "last_run": latest and run_view(latest),
    }
