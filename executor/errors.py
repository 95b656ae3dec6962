"""The errors that end an attempt early, and the class of each failure."""

from executor.outcome import Ending, FailureInfo
from reactor_core.errors import Failure, FailureClass, ReactorError, Repairable, StorageError
from reactor_core.event import Json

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
