"""What the Python API gives back. The fields are those of the HTTP API."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from reactor.store.records import Status


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Run(_Record):
    """A run, as it was when it was read."""

    id: str
    rule: str
    status: Status
    reason: str | None
    """Why it is blocked."""
    failure: str | None
    attempts: int
    tokens: int
    cost: float
    summary: str
    message: str
    """What went wrong, and what to change."""
    event_id: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Rule(_Record):
    """A rule's state, as it was when it was read."""

    name: str
    description: str
    state: str
    paused_because: str | None
    source: str
    """Its kind."""
    next_at: datetime | None
    running: int
    waiting: int


class Emitted(_Record):
    """What came of `Reactor.emit`. A `duplicate` had the id of an earlier event, and started nothing."""

    event_id: str
    runs: tuple[str, ...]
    """The ids of the runs that the event started or joined."""
    duplicate: bool
