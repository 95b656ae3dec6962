"""What an attempt may ask of the daemon or worker that runs it."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from executor.outcome import Checkpoint
from executor.spend import Price, Reservation, Usage
from executor.transcript import TranscriptEntry
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind

THREAD_PREFIX = "{{"
"""Begins the stored name of each conversation that a template has named. No written name can."""
RUN_SESSION_PREFIX = "{{run}} "
"""Begins the name of the session that an external agent gets if its rule names none."""


def is_external(session: str | None) -> bool:
    """Whether the session is a DSH conversation, whose turns Reactor's own agent never takes."""
    return session is not None and session.startswith("dsh:")


def running_step(time: float, kind: StepKind, text: str) -> Step:
    """The start of something that may take long. A trace shows it only until another step follows."""
    return Step(time, kind, text, None, {"running": True})


class Conversation(Protocol):
    """A lasting session's history. Its holder has the session's one turn."""

    @property
    def history(self) -> Json: ...

    def replace(self, history: Json) -> None:
        """Stored with the run's next checkpoint or its outcome."""


class Host(Protocol):
    """What an attempt may ask of whoever runs it."""

    @property
    def is_restarting(self) -> bool:
        """After a cancellation: whether the run will go on here once the daemon is back."""

    def step(self, step: Step) -> None: ...

    def record(self, entry: TranscriptEntry) -> None:
        """Adds to the run's transcript. It is durable with the next `save` or `reserve`."""

    def verifying(self) -> None: ...

    async def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the checkpoint is durable."""

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        """Durably sets tokens aside for one model request, or raises `BudgetSpent`."""

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        """Replaces the reservation by what was used. With None, the reservation is what it cost."""

    async def ask(self, call: dict[str, Json]) -> None:
        """Waits for the owner to approve a call of an agent that cannot be stopped and resumed.

        A refusal or time-out cancels the attempt.
        """

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]: ...

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        """Gives a prompt or workflow to the outside program that owns `session`, once for each key.

        Returns what became of it, or None if the session is Reactor's own.
        Until the work has arrived, it halts the attempt as `Ending.HANDED_OFF`.
        """
