"""The answer to the question why a rule did or did not fire."""

from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
    """Where, on the way from the rule's state to a finished run, the answer lies."""

    STATE = "state"
    MISTAKE = "mistake"
    SOURCE = "source"
    NO_EVENT = "no-event"
    CONDITIONS = "conditions"
    PATTERN = "pattern"
    GUARD = "guard"
    FAILED = "failed"
    FIRED = "fired"


@dataclass(frozen=True, slots=True)
class Conclusion:
    """The answer in plain words, and what a person can do about it."""

    cause: Cause
    text: str
    fix: str | None = None
