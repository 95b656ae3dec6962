"""The errors that end an attempt early, and the class of each failure."""

import asyncio
import math
from collections.abc import Awaitable
from typing import TypeVar

import anyio

from executor.outcome import Ending, FailureInfo
from reactor_core.errors import Failure, FailureClass, ReactorError, Repairable, StorageError
from reactor_core.event import Json

T = TypeVar("T")

CRASHES = (Exception, SystemExit)
"""What is caught around work. A plugin that calls `sys.exit` must not end the daemon."""


class Halt(ReactorError):
    """The run has not failed: it waits for an approval, a budget or a fix that preflight names."""

    def __init__(self, ending: Ending, message: str = "", asks: tuple[dict[str, Json], ...] = ()) -> None:
        super().__init__(message)
        self.ending = ending
        self.asks = asks

    @property
    def continues(self) -> bool:
        """Whether the same attempt will go on later."""
        return self.ending in (Ending.AWAITING_APPROVAL, Ending.HANDED_OFF)


class WorkMustBeRedone(Repairable):
    """The work is done but cannot be used, so a manual retry does all of it again."""


class ChecksFailed(WorkMustBeRedone):
    """The work is done, and at least one of its checks failed."""


class ActionFailed(Failure):
    """A failure that has been traced, and says which action it was."""

    def __init__(self, problem: FailureInfo) -> None:
        super().__init__(problem.message)
        self.failure_class, self.retry_after = problem.failure, problem.retry_after


def is_being_cancelled() -> bool:
    """If not, a `CancelledError` comes from something that the current task has awaited."""
    task = asyncio.current_task()
    # A thread may notice that its scope is cancelled before the task is told.
    return task is None or task.cancelling() > 0 or anyio.current_effective_deadline() == -math.inf


async def without_stray_cancellation(work: Awaitable[T]) -> T:
    """For a plugin's work. A `CancelledError` of its own would otherwise stop the daemon."""
    try:
        return await work
    except asyncio.CancelledError:
        if is_being_cancelled():
            raise
        raise Repairable("it awaited a task that was cancelled") from None


def cause_of(error: BaseException) -> BaseException:
    """The error itself, out of any task groups that it passed through."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def failure_of(error: BaseException) -> FailureInfo:
    error = cause_of(error)
    if isinstance(error, Failure):
        return FailureInfo(error.failure_class, str(error), error.retry_after)
    if isinstance(error, StorageError):
        return FailureInfo(FailureClass.TRANSIENT, str(error))
    if isinstance(error, ReactorError):
        return FailureInfo(FailureClass.REPAIRABLE, str(error))
    return FailureInfo(FailureClass.REPAIRABLE, f"unexpected {type(error).__name__}: {error}")
