"""One step of a run's trace."""

from enum import StrEnum
from typing import NamedTuple

from reactor_core.event import Json


class StepKind(StrEnum):
    """What a step of a run's trace is about."""

    EVENT = "event"
    CONDITION = "condition"
    GUARD = "guard"
    APPROVAL = "approval"
    PREFLIGHT = "preflight"
    ACTION = "action"
    MODEL = "model"
    TOOL = "tool"
    NETWORK = "network"
    CHECK = "check"
    CHANGE = "change"
    RETRY = "retry"
    RESULT = "result"


class Step(NamedTuple):
    """One line of a run's trace. `ok` is None for a step that neither passes nor fails."""

    time: float
    kind: StepKind
    text: str
    """One line for a person."""
    ok: bool | None = None
    data: dict[str, Json] = {}  # noqa: RUF012 (never changed in place)
    """Details, of bounded size. Known keys: `tokens`, `elapsed`, `output`, `arguments`, `actual`."""
