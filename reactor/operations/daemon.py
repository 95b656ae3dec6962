"""The state of the daemon as a whole."""

import time
from collections import Counter

from executor.guards.ledger import DAEMON
from reactor import __version__
from reactor.operations.base import Call, operation
from reactor.operations.views import View, budget_view, moment


@operation("GET", "/api/status")
async def daemon_status(call: Call) -> View:
    """Rules by state, runs under way, today's spend, failing sources and mistakes in rule files."""
    runtime, roster = call.runtime, call.runtime.roster
    running = len(runtime.runner.attempts)
    return {
        "version": __version__,
        "url": runtime.url,
        "home": str(runtime.home.path),
        "started_at": moment(runtime.started),
        "timezone": str(runtime.zone),
        "model": runtime.settings.model,
        "storage_problem": runtime.journal.problem,
        "rules": Counter(roster.state(live).value for live in roster.rules.values()),
        "running": running,
        "waiting": len(runtime.core.recorder.open) - running,
        "budget": budget_view(runtime.settings.budget, runtime.core.ledger.spent(DAEMON, time.time())),
        "failing_sources": [
            {"rule": name, "error": feed.error}
            for feed in runtime.feeds
            if feed.failures
            for name in feed.members
        ],
        "mistakes": [mistake.as_json() for mistake in roster.mistakes],
    }
