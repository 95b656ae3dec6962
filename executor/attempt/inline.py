"""Attempts that do nothing outside the daemon, and so need not wait until their start is on disk."""

from collections.abc import Callable

from executor.outcome import Checkpoint
from executor.spec.request import Plan
from reactor_core.trace import Step


def can_run_inline(plan: Plan) -> bool:
    """Whether the work never waits, and can be thrown away without a trace."""
    work = plan.work
    if work.goal is not None or work.verify or work.on_success or work.clones or plan.confined:
        return False
    for action in work.actions:
        if not action.runs_inline or action.when or action.risk == "high":
            return False
    return not work.requires.model_fields_set


class InlineHost:
    """The part of a `Host` that such work uses. It holds all that the attempt did, for the caller to keep."""

    __slots__ = ("step", "steps", "when_stored")

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.step = self.steps.append
        self.when_stored: list[Callable[[], object]] = []
        """To be called once the run's result is on disk."""

    async def save(self, checkpoint: Checkpoint) -> None:
        """All steps go into one commit, so there is nothing to resume from."""
