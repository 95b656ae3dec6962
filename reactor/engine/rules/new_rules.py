"""The rules that were added a moment ago. Each may yet turn out to be another rule under a new name."""

import time

from reactor.engine.runs.manager import RunManager

_MAX_AGE = 60.0


class NewRules:
    """Remembers for a minute when a running daemon got each new rule."""

    def __init__(self, runs: RunManager) -> None:
        self._runs = runs
        self._added: dict[str, float] = {}
        self._read_at = 0.0
        """When the served files were last taken up. Rules that came together have the same time."""

    def add(self, name: str) -> None:
        if not self._runs.suspended:
            self._added[name] = self._read_at

    def discard(self, name: str) -> None:
        self._added.pop(name, None)

    def unused(self) -> list[str]:
        """Those that have no run yet. Call it once for each new reading of the served files."""
        now = self._read_at = time.monotonic()
        self._added = {name: added for name, added in self._added.items() if now - added < _MAX_AGE}
        runs = self._runs
        return [
            name for name in self._added if name not in runs.latest_start and not runs.queues[name].entries
        ]

    def came_after(self, name: str, other: str) -> bool:
        return other not in self._added or self._added[other] < self._added[name]
