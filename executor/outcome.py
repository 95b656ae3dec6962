"""How far an attempt came, and how it ended. Each record can be stored as JSON."""

from dataclasses import field
from enum import StrEnum

from reactor_core.errors import FailureClass
from reactor_core.event import Json
from reactor_core.records import record

# Records in a checkpoint that stand for no work.
ROUND_RECORD = "round"
WORKSPACE_RECORD = "workspace"


@record
class Finished:
    """An action that is done. It is not repeated while its digest still matches the plan."""

    digest: str
    output: Json = None


@record
class FailureInfo:
    """A failure as a record: its class, and a message that names the fix."""

    failure: FailureClass
    message: str
    retry_after: float | None = None


@record
class Checkpoint:
    """How far a run has come."""

    started: float | None = None
    """When the first attempt began: `file-changed` measures from here."""
    finished: dict[str, Finished] = field(default_factory=dict)
    """By position, such as `actions.0`, `actions.1.2` inside a workflow, `goal` or `on_success.0`."""
    problem: FailureInfo | None = None
    """The run has failed for good, and only `on_failure` remains."""
    agent: Json = None
    """The state of an agent that has not finished its turn."""

    @property
    def has_conversation(self) -> bool:
        """Whether the transcript holds a conversation that the agent can go on with."""
        return bool(self.agent and self.agent.get("saved"))

    def without_failure(self) -> "Checkpoint":
        """What a manual retry starts from."""
        kept = {place: done for place, done in self.finished.items() if not place.startswith("on_failure")}
        goes_on = self.has_conversation and not self.agent["position"].startswith("on_failure")
        return Checkpoint(self.started, kept, agent=self.agent if goes_on else None)

    @property
    def has_records(self) -> bool:
        """Whether any step of the run has finished."""
        return bool(self.finished.keys() - {ROUND_RECORD, WORKSPACE_RECORD})


class Ending(StrEnum):
    """How an attempt ended. With `PREFLIGHT` and `BUDGET`, the run is blocked."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    AWAITING_APPROVAL = "parked"
    """The attempt goes on when the owner has approved its `asks`."""
    HANDED_OFF = "handed-off"
    """The attempt goes on when an external conversation has taken its work."""
    PREFLIGHT = "preflight"
    BUDGET = "budget"


@record
class Outcome:
    """The result of one attempt."""

    ending: Ending
    checkpoint: Checkpoint
    summary: str = ""
    message: str = ""
    """What went wrong and how to fix it."""
    failure: FailureClass | None = None
    quiet: bool = False
    """The agent had nothing to report."""
    asks: tuple[dict[str, Json], ...] = ()
    """Each call that needs approval: `{"tool", "arguments"}`."""
    retry_after: float | None = None
    """After a transient failure, the seconds that the other side asked to wait."""
    changes: tuple[Json, ...] = ()
    """As templates have them in `run.changes`."""
    output: Json = None
    """The agent's result, in the shape of the `output` key."""


@record
class Result:
    """What an action gives back."""

    output: Json = None
    """Later actions read it as `steps[n].output`."""
    note: str = ""
    """What happened, in a line, for the trace."""
    summary: str | None = None
    """Becomes the run's summary."""
    quiet: bool | None = None
    """Whether an agent said that it has nothing to report."""
    details: dict[str, Json] = field(default_factory=dict)
    """More for the trace."""
    agent_output: Json = None
    """Becomes `run.output`."""
