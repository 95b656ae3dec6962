"""The interface through which the dispatcher reports."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from executor.guards.policy import QueueEntry, Reason

T_contra = TypeVar("T_contra", bound=QueueEntry, contravariant=True)


class Listener(Protocol[T_contra]):
    """What the dispatcher tells of its decisions."""

    def on_start(self, entry: T_contra, now: float) -> None: ...

    def on_block(self, entry: T_contra, reason: Reason, message: str, now: float) -> None: ...

    def on_wait(self, entry: T_contra, why: str, now: float) -> None: ...

    def on_ask(self, entry: T_contra, now: float) -> None: ...

    def on_replace(self, entry: T_contra, now: float) -> None:
        """The entry has started, and must be cancelled for a newer one."""

    def on_cooldown(self, rule: str, lane: str, started: float | None) -> None:
        """A lane's cooldown began. With None, it is over."""

    def on_outage(self, rule: str, text: str | None, now: float) -> None:
        """The rule's target holds its runs back, for this reason. With None, that has ended."""

    def when_stored(self, callback: Callable[[float], None]) -> None:
        """Defers what cannot be undone: a delivery that the disk refuses must displace no other run."""
