"""Pauses a rule whose agent keeps failing, before it spends any more."""

import time
from typing import TYPE_CHECKING

import structlog

from reactor.alerts.notice import Notice, Topic, rule_page
from reactor.alerts.queue import Notifier
from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor.store.state import Namespace
from reactor_core.parsing.json_text import clip

if TYPE_CHECKING:
    from reactor.runtime import Runtime

log = structlog.get_logger()


class AutoPause:
    def __init__(self, runtime: "Runtime", notifier: Notifier) -> None:
        self._registry, self._notifier = runtime.registry, notifier
        self._most = runtime.settings.failures_to_pause
        self._stored = runtime.state_store.state_map(Namespace.INCIDENTS, "streaks")
        self._failures: dict[str, int] = dict(self._stored)
        """A plain copy, which is quicker to ask for every run."""
        if self._most:
            runtime.runs.observers.append(self._run_changed)
            runtime.registry.observers.append(self._rule_changed)

    def _run_changed(self, run: Run, is_new: bool) -> None:
        if (run.failure or run.rule in self._failures) and is_new and not run.clearing:
            if run.status is Status.FAILED:
                self._failed(run)
            elif run.status is Status.SUCCEEDED:
                self._reset(run.rule)

    def _rule_changed(self, name: str) -> None:
        # Nothing is counted during a pause, so a resume starts from zero.
        if name in self._failures and (name in self._registry.pauses or name not in self._registry.rules):
            self._reset(name)

    def _failed(self, run: Run) -> None:
        name, live = run.rule, self._registry.rules.get(run.rule)
        if live is None or not live.policy.starts_agent or name in self._registry.pauses:
            return
        count = self._failures[name] = self._failures.get(name, 0) + 1
        self._stored.put(name, count)
        if count < self._most:
            return
        why = f"{count} runs in a row failed (failures_to_pause)"
        advice = f"Fix the cause, then: reactor resume {name}"
        self._registry.pause(live, why)
        log.error("rule.paused", rule=name, why=why, hint=f"reactor resume {name}")
        text = f"{why}. The last was {run.id}: {clip(run.message, 500)}\n{advice}"
        self._notifier.post(Topic.INCIDENTS, Notice(f"{name} is paused", text, rule_page(name)), time.time())

    def _reset(self, name: str) -> None:
        del self._failures[name]
        self._stored.remove(name)
