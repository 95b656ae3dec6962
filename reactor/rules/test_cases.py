"""A rule's own tests: events in, expected runs out."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from reactor_core.config import Config
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.event import Json
from reactor_core.fields import Duration, Text

_OUTCOMES = {"fires": {"runs": 1}, "skips": {"runs": 0}}


class CaseEvent(Config):
    """One made-up event of a test."""

    payload: Json = None
    meta: dict[str, Json] = Field(default_factory=dict)
    after: Duration = Field(0, description="the time since the event before")
    baseline: bool = Field(False, description="conditions learn from it, and nothing fires")


class Expectation(Config):
    """The result that a test expects. A count that is left out is not checked."""

    runs: NonNegativeInt | None = Field(None, description="how many runs start")
    blocked: NonNegativeInt | None = Field(None, description="how many matches the guards block")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.runs is None and self.blocked is None:
            raise InvalidInput('expect needs "runs" or "blocked", as in expect: {runs: 1}')
        return self


def _expand_outcome(value: object) -> object:
    if isinstance(value, dict | Expectation):
        return value
    if not isinstance(value, str):
        raise InvalidInput("expect is fires, skips, or counts such as {runs: 2, blocked: 1}")
    if value not in _OUTCOMES:
        raise InvalidInput(f'unknown outcome "{value}"{did_you_mean(value, _OUTCOMES)}')
    return _OUTCOMES[value]


_Outcome = Annotated[str, Field(json_schema_extra={"enum": list(_OUTCOMES)})]


class Case(Config):
    """One test of a rule. The short forms are expanded, so `events` always holds all of its events."""

    name: Text = ""
    events: tuple[CaseEvent, ...] = ()
    payload: Json = Field(None, exclude=True, description="short for one event")
    meta: dict[str, Json] = Field(default_factory=dict, exclude=True, description="that one event's meta")
    previous: Json = Field(None, exclude=True, description="the baseline before that one event")
    wait: Duration = Field(0, description="the time that passes after the last event")
    expect: Annotated[
        Expectation, BeforeValidator(_expand_outcome, json_schema_input_type=Expectation | _Outcome)
    ]

    @model_validator(mode="before")
    @classmethod
    def _expand_one_event(cls, keys: object) -> object:
        if not isinstance(keys, dict):
            return keys
        event = {key: keys[key] for key in ("payload", "meta") if key in keys}
        if "events" in keys and (event or "previous" in keys):
            raise InvalidInput(
                'use "events", or "payload" with "meta" and "previous" for one event, not both'
            )
        if not event:
            return keys
        before = [{"payload": keys["previous"], "baseline": True}] if "previous" in keys else []
        return {**keys, "events": [*before, event]}

    @model_validator(mode="after")
    def _has_events_or_wait(self) -> Self:
        if not self.events and (not self.wait or "previous" in self.model_fields_set):
            raise InvalidInput('a test needs a "payload", a list of "events", or a time to "wait"')
        return self
