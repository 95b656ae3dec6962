"""What the daemon remembers of each unfinished run that is meant for a worker."""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import TypeAdapter

from executor.spend import Reservation, Usage
from reactor.engine.runs.run import Run
from reactor.remote.allowance import Allowance
from reactor.store.state import Namespace, StateMap, StateStore


class Phase(StrEnum):
    WAITING = "waiting"
    LEAVING = "leaving"
    """Its allowance is set aside, and Temporal may have it."""
    AWAY = "away"
    BACK = "back"


@dataclass(slots=True)
class Assignment:
    queue: str
    attempt: int
    trips: int = 0
    """An attempt leaves again after an approval, or when no worker took it."""
    leg: Phase = Phase.WAITING
    workflow: str = ""
    allowance: Allowance = field(default_factory=Allowance)
    reservation: Reservation | None = None
    reports: int = 0
    spent: Usage = field(default_factory=Usage)

    @property
    def out(self) -> bool:
        return self.leg in (Phase.LEAVING, Phase.AWAY)


class Assignments:
    """An errand is stored in the same transaction as what its reports changed."""

    def __init__(self, state_store: StateStore) -> None:
        self.abandoned: StateMap = state_store.state_map(Namespace.DAEMON, "abandoned")
        """The workflows of ended runs that may still be at work."""
        self._state_map = state_store.state_map(Namespace.DAEMON, "errands")
        self._adapter = TypeAdapter(Assignment)

    def of(self, run: Run) -> Assignment | None:
        stored = self._state_map.get(run.id)
        return self._adapter.validate_python(stored) if stored else None

    def keep(self, run: Run, errand: Assignment) -> None:
        self._state_map.put(run.id, self._adapter.dump_python(errand, mode="json"))

    def forget(self, run: Run) -> None:
        if (errand := self.of(run)) and errand.out:
            self.abandoned.put(errand.workflow, True)
        self._state_map.remove(run.id)
