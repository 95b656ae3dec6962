"""Decides which of the daemon's names may have changed hands, and finds the renames among them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping

from reactor.engine.rules.absences import Absences
from reactor.engine.runs.manager import RunManager
from reactor.rules.definition import Definition, Origin
from reactor.rules.identity import RuleIdentity
from reactor.rules.renames import find_renames
from reactor.store.state import Namespace, StateStore

_MAX_OVERLAP = 60.0  # How long a rule's new file may be there before its old one is deleted.


class RenameFinder:
    """Compares each new reading of the served files with the stored identities."""

    def __init__(self, runs: RunManager, state_store: StateStore, absences: Absences, wait: float) -> None:
        """For `wait` seconds, a rule that was renamed and edited at once can have its old name back."""
        self._runs, self._absences, self._wait = runs, absences, wait
        self._stored = state_store.state_map(Namespace.IDENTITIES)
        self.successors = state_store.state_map(Namespace.IDENTITIES, "successors")
        """For a rule that has left, the new rule with the same source and other work that came at once.

        It may be the same rule, renamed and edited. It may also be another, so it inherits nothing.
        """
        self.taken_back: set[str] = set()
        """The successors that have the old name again in the last reading."""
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
        self.taken_back = {
            old for old, new in renames.items() if old not in served and self._is_taken_back(old, new)
        }
        renames = {old: new for old, new in renames.items() if old not in self.taken_back}
        for new in renames.values():
            added.pop(new, None)
        self._note_successors(served, changed, renames)
        return renames

    def _is_taken_back(self, old: str, new: str) -> bool:
        """As a rename, it would end all that the rule had before it lost its name."""
        is_recent = new in self._absences and self._absences.length(new) < self._wait
        return is_recent and self.successors.get(new) == old

    def _note_successors(
        self, served: Mapping[str, Definition], changed: Collection[str], renames: Mapping[str, str]
    ) -> None:
        left = [name for name in self._stored if not (name in served or name in self._absences)]
        if left := [name for name in left if name not in renames and name not in self.taken_back]:
            renamed = set(renames.values())
            new = (name for name in changed if name not in self._stored and name not in renamed)
            for old, successor in self._pair(left, new, served, lambda _: True, any_work=True).items():
                self.successors.put(old, successor)

    def _pair(
        self,
        old_names: Iterable[str],
        new_names: Iterable[str],
        served: Mapping[str, Definition],
        is_free: Callable[[str], bool],
        *,
        any_work: bool = False,
    ) -> dict[str, str]:
        known = ((name, RuleIdentity.unpack(self._stored[name])) for name in old_names)
        if not (before := {name: each for name, each in known if each.origin == Origin.FILE}):
            return {}
        now = {name: RuleIdentity.of(served[name]) for name in new_names}
        if any_work:
            before, now = _without_work(before), _without_work(now)
        return find_renames(before, now, is_free)

    def _is_free(self, name: str) -> bool:
        return (name not in self._stored or name in self._absences) and not self._runs.queues[name].running

    def _is_unused(self, name: str) -> bool:
        return name not in self._runs.latest_start and not self._runs.queues[name].entries


def _without_work(identities: Mapping[str, RuleIdentity]) -> dict[str, RuleIdentity]:
    return {name: identity._replace(work="") for name, identity in identities.items()}
