"""The notice that the database cannot be written, which is the one that is sent without being stored."""

import time
from typing import TYPE_CHECKING

from reactor.alerts.incidents import Incidents
from reactor.alerts.notice import Notice, Topic
from reactor.alerts.queue import Notifier
from reactor.store.state import Namespace

if TYPE_CHECKING:
    from reactor.runtime import Runtime

_KEY = "database"


class DiskWatch:
    def __init__(self, runtime: "Runtime", notifier: Notifier) -> None:
        self._journal, self._home = runtime.journal, runtime.home
        self._full = Incidents(
            runtime.state_store.state_map(Namespace.INCIDENTS, "disk"), notifier, Topic.DISK
        )
        # It runs before each new try too, and so sees a failure that is over between two looks.
        runtime.journal.before_commit.append(self._check)

    def look(self, now: float) -> None:
        self._full.settle(now)
        if self._full.open and not self._journal.problem:
            text = f"The database in {self._home.path} is being written, and runs go on."
            self._full.end(_KEY, Notice("the disk works again", text), now)

    def _check(self) -> None:
        if self._journal.problem:
            text = f"In {self._home.path}, {self._journal.problem}. Until then no run starts."
            self._full.begin(_KEY, Notice("the disk cannot be written", text), time.time())
