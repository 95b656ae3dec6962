"""What the Python API gives back. The fields are those of the HTTP API."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from reactor.store.records import Status
from reactor_core.event import Json


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class ChangedFile(_Record):
    """One file of a run's change. The counts of lines are None for a binary or very large file."""

    path: str
    status: str
    """`added`, `changed`, `deleted` or `renamed`."""
    added: int | None
    removed: int | None
    old_path: str | None
    protected: bool


class Diff(_Record):
    """What one step of a run changed."""

    step: str
    """`work` for the agent's change, or else the position of a follow-up."""
    state: str
    files: tuple[ChangedFile, ...]
    commits: tuple[str, ...]
    patch: bytes | None
    """What `git apply` takes. It is None with `stat=True`."""
    files_without_original: tuple[str, ...]
    """Files that the patch lacks, since their content before the change is not known."""
    other_steps: tuple[str, ...]
    """The other steps of the run that have a change."""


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
    output: Json
    """The agent's result, in the shape of the `output` key."""
    message: str
    """What went wrong, and what to change."""
    event_id: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    changes: tuple[ChangedFile, ...] | None = None
    """Only `wait`, `apply` and `undo` fill in this and the next three, and only for a run with a change."""
    change_state: str | None = None
    """`kept`, `applied`, `published` or `undone`."""
    branch: str | None = None
    pull_request: str | None = None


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
