"""Notices about the rules themselves: broken files, and what an agent's rule asks the owner for."""

import time
from collections import defaultdict
from pathlib import PurePath
from typing import TYPE_CHECKING

from reactor.alerts.incidents import Incidents
from reactor.alerts.mailboxes import Notifier
from reactor.alerts.notice import Notice, Topic, rule_page
from reactor.rules.definition import Standing
from reactor.rules.served import Served
from reactor.store.shelves import Shelf
from reactor_core.jsontext import clip

if TYPE_CHECKING:
    from reactor.engine.runtime import Runtime

_SHOWN_MISTAKES = 3


class RuleWatch:
    def __init__(self, runtime: "Runtime", notifier: Notifier) -> None:
        self._roster, shelves = runtime.roster, runtime.shelves
        self._broken = Incidents(shelves.drawer(Shelf.INCIDENTS, "files"), notifier)
        self._unconfirmed = Incidents(
            shelves.drawer(Shelf.INCIDENTS, "unconfirmed"), notifier, Topic.APPROVALS
        )
        self._seen: Served | None = None
        self._unsettled = True
        runtime.roster.observers.append(self._rule_changed)

    def look(self, now: float) -> None:
        """Waits for a look without a change, since a file is often broken halfway through a save."""
        self._broken.settle(now)
        if self._seen is not self._roster.served:
            self._seen, self._unsettled = self._roster.served, True
        elif self._unsettled:
            self._unsettled = False
            self._review_files(now)

    def _review_files(self, now: float) -> None:
        by_file = defaultdict(list)
        for mistake in self._roster.mistakes:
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
        self._unsettled = True
        live = self._roster.rules.get(name)
        if live and live.definition.provenance.standing is Standing.UNCONFIRMED:
            text = (
                "An agent defined it, and it needs more than an agent may have. It does not run yet.\n"
                f"See what it would do: reactor status {name}\nAllow it: reactor confirm {name}"
            )
            notice = Notice(f"{name} waits for confirmation", text, rule_page(name))
            self._unconfirmed.begin(name, notice, time.time())
        elif name in self._unconfirmed.open:
            self._unconfirmed.forget(name)
