"""What the daemon remembers of each unfinished run that is meant for a worker."""

from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import TypeAdapter

from executor.spend import Reservation, Usage
from reactor.engine.runs.run import Run
from reactor.remote.allowance import Allowance
from reactor.store.state import Namespace, StateMap, StateStore


class Phase(StrEnum):
    """How far the current workflow of an assignment has come. The values are stored."""

    WAITING = "waiting"
    STARTING = "leaving"
    """The allowance is reserved, and Temporal may or may not have the workflow yet."""
    STARTED = "away"
    FINISHED = "back"


@dataclass(slots=True)
class Assignment:
    """The state of one run's work on a worker. The names of its fields are stored."""

    queue: str
    attempt: int
    trips: int = 0
    """How many workflows this attempt has had. It gets another after an approval, or if no worker took it."""
    leg: Phase = Phase.WAITING
    """The phase of the current workflow."""
    workflow: str = ""
    allowance: Allowance = field(default_factory=Allowance)
    reservation: Reservation | None = None
    reports: int = 0
    """The number of the last report that was applied."""
    spent: Usage = field(default_factory=Usage)

    @property
    def is_dispatched(self) -> bool:
        return self.leg in (Phase.STARTING, Phase.STARTED)


class AssignmentStore:
    """The assignments, by run. Each is stored in the same transaction as what its reports changed."""

    def __init__(self, state_store: StateStore) -> None:
        self.abandoned: StateMap = state_store.state_map(Namespace.DAEMON, "abandoned")
        """The workflows of ended runs that may still be at work."""
        self._stored = state_store.state_map(Namespace.DAEMON, "errands")
        self._adapter = TypeAdapter(Assignment)

    def of(self, run: Run) -> Assignment | None:
        stored = self._stored.get(run.id)
        return self._adapter.validate_python(stored) if stored else None

    def save(self, run: Run, assignment: Assignment) -> None:
        self._stored.put(run.id, self._adapter.dump_python(assignment, mode="json"))

    def forget(self, run: Run) -> None:
        if (assignment := self.of(run)) and assignment.is_dispatched:
            self.abandoned.put(assignment.workflow, True)
        self._stored.remove(run.id)
