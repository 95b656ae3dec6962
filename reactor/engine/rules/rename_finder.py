"""Decides which of the daemon's names may have changed hands, and finds the renames among them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping

from reactor.engine.rules.absences import Absences
from reactor.engine.runs.manager import RunManager
from reactor.rules.definition import Definition, Origin
from reactor.rules.identity import RuleIdentity
from reactor.rules.renames import find_renames

_MAX_OVERLAP = 60.0  # How long a rule's new file may be there before its old one is deleted.


class RenameFinder:
    """Compares each new reading of the served files with the stored identities."""

    def __init__(self, runs: RunManager, stored: Mapping[str, str], absences: Absences) -> None:
        self._runs, self._stored, self._absences = runs, stored, absences
        self._added: dict[str, float] = {}
        """When each recent rule was added. Rules that came in one reading have the same time."""
        self._read_at = 0.0

    def note_added(self, name: str) -> None:
        if not self._runs.suspended:
            self._added[name] = self._read_at

    def find(self, served: Mapping[str, Definition], changed: Collection[str]) -> dict[str, str]:
        """Maps old names to new ones. `changed` has the served rules that are not live as they are now."""
        now = self._read_at = time.monotonic()
        added = self._added = {name: at for name, at in self._added.items() if now - at < _MAX_OVERLAP}
        renames = {}
        if self._stored and any(map(self._is_free, changed)):
            gone = (name for name in self._stored if name not in served or name in changed)
            renames = self._pair(gone, changed, served, self._is_free)
        if unused := [
            name for name in added if name in served and name not in changed and self._is_unused(name)
        ]:
            left = (name for name in self._runs.rules if name not in served and name not in renames)
            for old, new in self._pair(left, unused, served, lambda _: True).items():
                if old not in added or added[old] < added[new]:
                    renames[old] = new
        for new in renames.values():
            added.pop(new, None)
        return renames

    def _pair(
        self,
        old_names: Iterable[str],
        new_names: Iterable[str],
        served: Mapping[str, Definition],
        is_free: Callable[[str], bool],
    ) -> dict[str, str]:
        known = ((name, RuleIdentity.unpack(self._stored[name])) for name in old_names)
        if not (before := {name: each for name, each in known if each.origin == Origin.FILE}):
            return {}
        return find_renames(before, {name: RuleIdentity.of(served[name]) for name in new_names}, is_free)

    def _is_free(self, name: str) -> bool:
        return (name not in self._stored or name in self._absences) and not self._runs.queues[name].running

    def _is_unused(self, name: str) -> bool:
        return name not in self._runs.latest_start and not self._runs.queues[name].entries
