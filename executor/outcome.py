"""How far an attempt came, and how it ended. Each record can be stored as JSON."""

from dataclasses import dataclass, field
from enum import StrEnum

from reactor_core.errors import FailureClass
from reactor_core.event import Json


@dataclass(frozen=True, slots=True)
class Finished:
    """An action that is done. It is not repeated while its digest still matches the plan."""

    digest: str
    output: Json = None


@dataclass(frozen=True, slots=True)
class FailureInfo:
    failure: FailureClass
    message: str


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """How far a run has come."""

    started: float | None = None
    """When the first attempt began: `file-changed` measures from here."""
    finished: dict[str, Finished] = field(default_factory=dict)
    """By position, such as `actions.0`, `actions.1.2` inside a workflow, `goal` or `on_success.0`."""
    problem: FailureInfo | None = None
    """The run has failed for good, and only `on_failure` remains."""
    agent: Json = None
    """A parked conversation."""


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    AWAITING_APPROVAL = "parked"
    """The attempt goes on when the owner has approved its `asks`."""
    HANDED_OFF = "handed-off"
    """The attempt goes on when an external conversation has taken its work."""
    PREFLIGHT = "preflight"
    BUDGET = "budget"


@dataclass(frozen=True, slots=True)
class Outcome:
    ending: Ending
    checkpoint: Checkpoint
    summary: str = ""
    message: str = ""
    """What went wrong and how to fix it."""
    failure: FailureClass | None = None
    quiet: bool = False
    """The agent had nothing to report."""
    asks: tuple[dict[str, Json], ...] = ()
    """For a parked run, each call that needs approval: `{"tool", "arguments"}`."""
