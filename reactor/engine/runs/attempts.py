"""What the `RunManager` asks of whatever runs attempts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from executor.guards.policy import Reason
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.run import Run


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a run is ended early. With a `reason` it ends as blocked, and without one as cancelled."""

    message: str
    reason: Reason | None = None


class AttemptRunner(Protocol):
    """Does the work of the runs that the guards let through."""

    def begin(self, run: Run, live: LiveRule) -> None: ...

    def begin_inline(self, run: Run, live: LiveRule) -> bool:
        """Whether it will finish the run, or call `begin_attempt`, before the next commit."""

    def interrupt(self, run: Run, stop: Stop) -> bool:
        """Whether the run has an attempt under way. If so, the runner stops the run when that has ended."""

    def release(self, run: Run) -> None:
        """Lets an attempt go on that waits for the approval of a tool call."""

    def when_stored(self, callback: Callable[[float], None]) -> None: ...
