"""The seam between the daemon and the executor: a request in, steps and an outcome out.

Every record here survives a trip through JSON, so a run can resume after a restart or on another machine.
"""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from executor.actions.base import AnyAction
from executor.spend import Reservation, Tariff, Usage
from executor.work import Work
from reactor_core.errors import FailureClass
from reactor_core.event import Event, Json
from reactor_core.trace import Step


def is_outside(session: str | None) -> bool:
    """Whether the session is a DSH conversation, whose turns Reactor's own agent never takes."""
    return session is not None and session.startswith("dsh:")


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


@dataclass(frozen=True, slots=True)
class Finished:
    """An action that is done. It is not repeated while its digest still matches the plan."""

    digest: str
    output: Json = None


@dataclass(frozen=True, slots=True)
class Problem:
    failure: FailureClass
    message: str


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """How far a run has come."""

    started: float | None = None
    """When the first attempt began: `file-changed` measures from here."""
    finished: dict[str, Finished] = field(default_factory=dict)
    """By position, such as `actions.0`, `actions.1.2` inside a workflow, `goal` or `on_success.0`."""
    problem: Problem | None = None
    """The run has failed for good, and only `on_failure` remains."""
    agent: Json = None
    """A parked conversation."""


@dataclass(frozen=True, slots=True)
class LastRun:
    status: str
    summary: str
    time: float


@dataclass(frozen=True, slots=True)
class RunRequest:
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
    """What the conditions add for templates: `previous`, `added`, `key`."""
    depth: int = 0
    last_run: LastRun | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    approved: bool = False
    """The owner has approved the tool calls that the checkpoint is parked on."""


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    PARKED = "parked"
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


class Conversation(Protocol):
    """A lasting session's history. Its holder has the session's one turn."""

    @property
    def history(self) -> Json: ...

    def replace(self, history: Json) -> None:
        """Stored with the run's next checkpoint or its outcome."""


class Host(Protocol):
    """What an attempt may ask of whoever runs it."""

    def step(self, step: Step) -> None: ...

    def verifying(self) -> None: ...

    async def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint is durable."""

    async def reserve(self, input_bound: int, max_output: int, tariff: Tariff | None) -> Reservation:
        """Durably sets tokens aside for one model request, or raises `BudgetSpent`."""

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        """Replaces the reservation by what was used. With None, the reservation is what it cost."""

    async def ask(self, call: dict[str, Json]) -> None:
        """Waits for the owner to approve a call of an agent that cannot be parked.

        A refusal or time-out cancels the attempt.
        """

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]: ...

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        """Gives a prompt or workflow to the outside program that owns `session`, once for each key.

        Returns what became of it, or None if the session is Reactor's own.
        Until the work has arrived, it parks the run with no `asks`.
        """
