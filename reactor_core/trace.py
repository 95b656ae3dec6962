"""One step of a run's trace."""

from dataclasses import dataclass, field
from enum import StrEnum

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


@dataclass(frozen=True, slots=True)
class Step:
    time: float
    kind: StepKind
    text: str
    """One line for a person."""
    ok: bool | None = None
    data: dict[str, Json] = field(default_factory=dict)
    """Details, of bounded size. Known keys: `tokens`, `elapsed`, `output`, `arguments`, `actual`."""
