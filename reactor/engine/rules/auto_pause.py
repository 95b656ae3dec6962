"""A guard that pauses a rule whose agent keeps failing, before it spends any more."""

import structlog

from reactor.engine.rules.registry import RuleRegistry
from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor.store.state import Namespace, StateStore
from reactor_core.errors import FailureClass

log = structlog.get_logger()


class AutoPause:
    """Counts each rule's failed runs in a row, and pauses the rule at `max_failures`.

    A transient failure does not count: it passes by itself, and the guards slow the rule meanwhile.
    """

    def __init__(self, *, registry: RuleRegistry, state_store: StateStore, max_failures: int) -> None:
        self._registry = registry
        self._max_failures = max_failures
        self._stored = state_store.state_map(Namespace.INCIDENTS, "streaks")
        self._failures: dict[str, int] = dict(self._stored)
        """A copy in a plain dict, which is quicker to look up for every run."""

    def run_changed(self, run: Run, is_new: bool) -> None:
        if (run.failure or run.rule in self._failures) and is_new and not run.clearing:
            if run.status is Status.FAILED and run.failure != FailureClass.TRANSIENT:
                self._count_failure(run)
            elif run.status is Status.SUCCEEDED:
                self._reset(run.rule)

    def rule_changed(self, name: str) -> None:
        # Nothing is counted during a pause, so a resume starts from zero.
        if name in self._failures and (name in self._registry.pauses or name not in self._registry.rules):
            self._reset(name)

    def _count_failure(self, run: Run) -> None:
        name, live = run.rule, self._registry.rules.get(run.rule)
        if live is None or not live.policy.starts_agent or name in self._registry.pauses:
            return
        count = self._failures[name] = self._failures.get(name, 0) + 1
        self._stored.put(name, count)
        if count < self._max_failures:
            return
        why = f"{count} runs in a row failed (failures_to_pause)"
        self._registry.pause(live, why)
        log.error("rule.paused", rule=name, why=why, hint=f"reactor resume {name}")

    def _reset(self, name: str) -> None:
        del self._failures[name]
        self._stored.remove(name)
