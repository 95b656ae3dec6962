"""Every error that Reactor raises on purpose. A message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum


class ReactorError(Exception):
    """The root of Reactor's errors."""


class InvalidInput(ReactorError, ValueError):
    """Also a ValueError, so that pydantic reports it at the key that caused it."""


class TooLarge(InvalidInput):
    """Input past a stated limit."""


class NotFound(ReactorError):
    pass


class Conflict(ReactorError):
    """The request is sound, but the rule or run is in no state for it."""


class Forbidden(ReactorError):
    pass


class Overloaded(ReactorError):
    """Too many runs wait; the sender should come back later."""


class StorageError(ReactorError):
    """The database cannot be opened or written."""


class FailureClass(StrEnum):
    TRANSIENT = "transient"
    REPAIRABLE = "repairable"
    DANGEROUS = "dangerous"


class Failure(ReactorError):
    """Work that went wrong. Its type, never its wording, decides whether it is retried."""

    failure_class = FailureClass.REPAIRABLE


class Transient(Failure):
    failure_class = FailureClass.TRANSIENT


class Repairable(Failure):
    pass


class Dangerous(Failure):
    failure_class = FailureClass.DANGEROUS


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    if near := get_close_matches(word.strip().lower(), choices, n=1):
        return f'; did you mean "{near[0]}"?'
    return f"; use one of: {', '.join(choices)}" if 0 < len(choices) <= 30 else ""
