"""What the daemon gives the executor for one attempt.

Each record can be stored as JSON, so a run can resume after a restart or on another machine.
"""

from dataclasses import dataclass, field
from pathlib import Path

from executor.actions.base import AnyAction
from executor.actions.prompt import PromptAction
from executor.actions.workflow import WorkflowAction
from executor.outcome import Checkpoint
from executor.reply import Reply
from executor.spec.work import Work
from executor.transcript import TranscriptEntry
from reactor_core.event import Event, Json


@dataclass(frozen=True, slots=True)
class Plan:
    """One revision of a rule's work."""

    rule: str
    work: Work
    base: Path
    """The folder that relative paths start from."""
    workspace: Path | None
    """None means the rule's private folder under the home."""
    workflows: dict[str, tuple[AnyAction, ...]] = field(default_factory=dict)
    """Every named workflow that the work can reach."""
    description: str = ""
    confined: bool = False
    """An agent defined the rule, so all of its commands run in the sandbox."""
    session: str | None = None
    """The conversation that defined the rule."""
    prompts_in_private_folder: bool = False
    """The rule names no workspace. Its actions work in `workspace`, but only until an agent starts."""
    folder: str = ""
    """The name of the rule's private folders, if it is not the rule's. They stay as they are in a rename."""
    vars: dict[str, Json] | None = None
    """The daemon's `vars`, in a plan that is sent to a worker."""
    zone: str | None = None
    """The name of the rule's time zone. None means that of the machine."""

    @property
    def folder_name(self) -> str:
        return self.folder or self.rule

    def takes_turn_at(self, position: str) -> bool:
        """Whether the goal, or a prompt among the actions, stands at that position."""
        if position == "goal":
            return self.work.goal is not None
        actions, action = self.work.actions, None
        for index in map(int, position.split(".")[1:]):
            action = actions[index] if index < len(actions) else None
            actions = self.workflows.get(action.name, ()) if isinstance(action, WorkflowAction) else ()
        return isinstance(action, PromptAction)


@dataclass(frozen=True, slots=True)
class LastRun:
    """How the rule's previous goal ended."""

    status: str
    summary: str
    time: float


@dataclass(frozen=True, slots=True)
class RunRequest:
    """All that one attempt needs to know."""

    run_id: str
    plan: Plan
    event: Event
    key: str = ""
    """Unique to the run and the same on every attempt: idempotency keys derive from it."""
    attempt: int = 1
    last_attempt: bool = True
    """No retry will follow, so even a transient failure runs `on_failure`."""
    clearing: bool = False
    """An edge has ended: the work is `on_clear`."""
    events: tuple[Event, ...] = ()
    """All events of a batch."""
    variables: dict[str, Json] = field(default_factory=dict)
    """What the conditions add for templates: `previous`, `added`, `key`, `item`."""
    depth: int = 0
    last_run: LastRun | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    approved: bool = False
    """The owner has approved the tool calls at which the checkpoint stopped."""
    conversation: tuple[TranscriptEntry, ...] = ()
    """If the checkpoint has a saved conversation: the transcript, from its last complete entry on."""
    reply: Reply | None = None
    """The run goes on from an earlier one, whose agent the owner has answered."""
