"""One answer to "why did it not fire?"."""

from dataclasses import dataclass
from enum import StrEnum


class Cause(StrEnum):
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
class Answer:
    cause: Cause
    text: str
    fix: str | None = None
