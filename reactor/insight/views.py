"""The parts of a reply that dry runs, explanations and traces share: events, conditions and work."""

from collections.abc import Iterable
from typing import Annotated, Literal, NotRequired, cast

from pydantic import ConfigDict, WithJsonSchema, with_config
from typing_extensions import TypedDict

from conditions.matcher import Verdict
from executor.attempt.executor import Executor
from executor.spec.request import RunRequest
from reactor_core.clock import rfc3339
from reactor_core.event import Event, Json
from reactor_core.parsing.json_text import clip

MAX_PAYLOAD_SHOWN = 50_000
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class EventView(TypedDict):
    """An event. A long payload is cut short."""

    id: str
    time: Timestamp
    payload: Json
    meta: dict[str, Json]


# "in" is a keyword, so a class cannot declare it.
_ConditionSubject = TypedDict("_ConditionSubject", {"path": str, "in": Literal["payload", "meta"]})


class ConditionView(_ConditionSubject):
    """What one condition saw in an event, and its result, which is null after a failed read."""

    op: str
    expected: Json
    actual: Json
    found: bool
    result: bool | None
    text: str
    previous: NotRequired[Json]
    reason: NotRequired[str]
    hint: NotRequired[str]


@with_config(ConfigDict(extra="allow"))
class WorkStepView(TypedDict):
    """A goal, action or check as it would run. Each kind adds keys of its own."""

    position: NotRequired[str]
    kind: str
    text: str
    error: NotRequired[str]
    done: NotRequired[str]
    """An earlier attempt has finished it."""
    written: NotRequired[dict[str, Json]]


def event_view(event: Event) -> EventView:
    payload = clip(event.payload, MAX_PAYLOAD_SHOWN)
    return {"id": event.id, "time": rfc3339(event.time), "payload": payload, "meta": event.meta}


def condition_views(verdicts: Iterable[Verdict]) -> list[ConditionView]:
    return [cast(ConditionView, verdict.as_json()) for verdict in verdicts]


def work_views(executor: Executor, request: RunRequest) -> list[WorkStepView]:
    return cast(list[WorkStepView], executor.preview(request))
