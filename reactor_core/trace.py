"""One step of a run's trace."""

from enum import StrEnum
from typing import NamedTuple

from reactor_core.event import Json


class StepKind(StrEnum):
    EVENT = "event"
    CONDITION = "condition"
    GUARD = "guard"
    APPROVAL = "approval"
    PREFLIGHT = "preflight"
    ACTION = "action"
    MODEL = "model"
    TOOL = "tool"
    CHECK = "check"
    RETRY = "retry"
    RESULT = "result"


class Step(NamedTuple):
    time: float
    kind: StepKind
    text: str
    """One line for a person."""
    ok: bool | None = None
    data: dict[str, Json] = {}  # noqa: RUF012 (never changed in place)
    """Details, of bounded size. Known keys: `tokens`, `elapsed`, `output`, `arguments`, `actual`."""
