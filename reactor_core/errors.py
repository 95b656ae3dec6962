"""Every error that Reactor raises on purpose. A message names the cause and the fix."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from enum import StrEnum


class ReactorError(Exception):
    """The root of Reactor's errors."""


class InvalidInput(ReactorError, ValueError):
    """Input that Reactor refuses. It is a ValueError, so that pydantic reports it at its key."""


class TooLarge(InvalidInput):
    """Input past a stated limit."""


class NotFound(ReactorError):
    """The rule, run or other thing that was named does not exist."""


class Conflict(ReactorError):
    """The request is valid, but the state of the rule or run does not allow it."""


class Forbidden(ReactorError):
    """The caller is not allowed to do this."""


class Overloaded(ReactorError):
    """Too many runs wait; the sender should come back later."""


class StorageError(ReactorError):
    """The database cannot be opened or written."""


class FailureClass(StrEnum):
    """The kinds of failure, as traces and the API spell them."""

    TRANSIENT = "transient"
    REPAIRABLE = "repairable"
    DANGEROUS = "dangerous"


class Failure(ReactorError):
    """Work that went wrong. Its type, never its wording, decides whether it is retried."""

    failure_class = FailureClass.REPAIRABLE
    retry_after: float | None = None
    """The seconds that the other side asks to wait before the next try."""


class Transient(Failure):
    """A failure that may pass by itself, such as a time-out. It is the only kind that is retried."""

    failure_class = FailureClass.TRANSIENT

    def __init__(self, *args: object, retry_after: float | None = None) -> None:
        super().__init__(*args)
        self.retry_after = retry_after


class Repairable(Failure):
    """A failure that will repeat until someone changes the rule or the machine."""


class Dangerous(Failure):
    """Work was stopped because it tried something that is not allowed."""

    failure_class = FailureClass.DANGEROUS


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    if near := get_close_matches(word.strip().lower(), choices, n=1):
        return f'; did you mean "{near[0]}"?'
    return f"; use one of: {', '.join(choices)}" if 0 < len(choices) <= 30 else ""


def nearest_or_all(word: str, known: Collection[str]) -> str:
    """A stricter `did_you_mean` for a few choices, so that "added" is not taken for a misspelt "deleted"."""
    word = word.strip().lower()
    same_stem = [choice for choice in known if choice[:4] == word[:4]]
    if near := get_close_matches(word, known, n=1, cutoff=0.75) or same_stem:
        return f'; did you mean "{near[0]}"?'
    return f"; use one of: {', '.join(sorted(known))}"
