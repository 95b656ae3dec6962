"""Notices about the rules themselves: broken files, and what an agent's rule asks the owner for."""

import time
from collections import defaultdict
from pathlib import PurePath

from reactor.alerts.incidents import Incidents
from reactor.alerts.notice import Notice, Topic, rule_page
from reactor.alerts.queue import Notifier
from reactor.engine.rules.registry import RuleRegistry
from reactor.rules.definition import ConfirmationState
from reactor.rules.from_files import ServedFiles
from reactor.store.state import Namespace, StateStore
from reactor_core.parsing.json_text import clip

_SHOWN_MISTAKES = 3


class RuleMonitor:
    """Posts a notice when a rule file breaks or is repaired, and when a rule waits for confirmation."""

    def __init__(self, *, registry: RuleRegistry, state_store: StateStore, notifier: Notifier) -> None:
        self._registry = registry
        self._broken = Incidents(state_store.state_map(Namespace.INCIDENTS, "files"), notifier)
        self._unconfirmed = Incidents(
            state_store.state_map(Namespace.INCIDENTS, "unconfirmed"), notifier, Topic.APPROVALS
        )
        self._seen: ServedFiles | None = None
        self._changed = True
        registry.observers.append(self._rule_changed)

    def poll(self, now: float) -> None:
        """Checks the files only after a poll without changes: a file is often broken during a save."""
        self._broken.end_stable(now)
        if self._seen is not self._registry.served:
            self._seen, self._changed = self._registry.served, True
        elif self._changed:
            self._changed = False
            self._check_files(now)

    def _check_files(self, now: float) -> None:
        by_file = defaultdict(list)
        for mistake in self._registry.mistakes:
            by_file[mistake.file].append(mistake)
        for file, mistakes in by_file.items():
            lines = [clip(str(mistake), 500) for mistake in mistakes[:_SHOWN_MISTAKES]]
            if len(mistakes) > len(lines):
                lines.append(f"`reactor check` lists all {len(mistakes):,}.")
            text = "\n".join([*lines, "A rule that was live goes on as it was before the edit."])
            self._broken.begin(file, Notice(f"{PurePath(file).name} has a mistake", text), now)
        for file in self._broken.open.keys() - by_file.keys():
            recovery = Notice(f"{PurePath(file).name} is in order again", f"No mistake is left in {file}.")
            self._broken.end(file, recovery, now)

    def _rule_changed(self, name: str) -> None:
        self._changed = True
        live = self._registry.rules.get(name)
        if live and live.definition.provenance.standing is ConfirmationState.UNCONFIRMED:
            text = (
                "An agent defined it, and it needs more than an agent may have. It does not run yet.\n"
                f"See what it would do: reactor status {name}\nAllow it: reactor confirm {name}"
            )
            notice = Notice(f"{name} waits for confirmation", text, rule_page(name))
            self._unconfirmed.begin(name, notice, time.time())
        elif name in self._unconfirmed.open:
            self._unconfirmed.forget(name)
