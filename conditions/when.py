"""The keys of a rule that say when it fires."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from conditions.items import ADDED, ForEach
from conditions.key import KeyPath
from conditions.nodes import describe, leaves
from conditions.parse import Conditions, mistake_at
from conditions.patterns.base import TimePattern
from conditions.patterns.count import MAX_COUNT, Count
from conditions.patterns.edge import Edge
from conditions.patterns.hold import Hold
from conditions.patterns.silence import Silence
from reactor_core.clock import format_duration
from reactor_core.config import Config
from reactor_core.fields import PositiveDuration


class Trigger(StrEnum):
    """Whether a rule fires on every match, or only when the match begins."""

    EVERY = "every"
    EDGE = "edge"


class When(Config):
    """The conditions of a rule, and the one pattern over time that it may have."""

    conditions: Conditions = Field((), description="All must hold; nest them with all, any and not")
    trigger: Trigger = Field(Trigger.EVERY, description="edge fires only when the match begins")
    key: KeyPath | None = Field(None, description="A JSONPath; state and guards are kept for each value")
    for_each: ForEach | None = Field(
        None, description="added, or a JSONPath of a list: one run for each item"
    )
    for_: PositiveDuration | None = Field(None, alias="for", description="How long the match must last")
    count: Annotated[int, Field(ge=1, le=MAX_COUNT)] | None = Field(
        None, description="How many matches must fall in one window"
    )
    within: PositiveDuration | None = Field(None, description="The window of count")
    silence: PositiveDuration | None = Field(None, description="Fires when nothing has matched for this long")

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if self.count and not self.within:
            raise mistake_at(("count",), '"count" needs a window; add one, such as "within: 10m"')
        if self.within and not self.count:
            raise mistake_at(("within",), '"within" is the window of "count"; add that, such as "count: 5"')
        if (self.for_ and self.count) or (self.silence and (self.for_ or self.count)):
            first, second = "for" if self.for_ else "count", "silence" if self.silence else "count"
            raise mistake_at((second,), f'"{second}" cannot go with "{first}"; make them two rules')
        return self

    @model_validator(mode="after")
    def _can_have_items(self) -> Self:
        if self.for_each and self.silence:
            raise mistake_at(
                ("for_each",), 'a "silence" has no event, and so no items; remove one of the two'
            )
        if self.for_each == ADDED and not any(leaf.op == ADDED for leaf in leaves(self.conditions)):
            example = '{field: "$.items[*]", op: added, by: $.id}'
            raise mistake_at(("for_each",), f"nothing finds the new items; add a condition such as {example}")
        if self.for_each == ADDED and (self.for_ or self.count or self.trigger is Trigger.EDGE):
            raise mistake_at(
                ("for_each",),
                'an item is new only once, so "for", "count" and "trigger: edge" would lose some; remove it',
            )
        return self

    def pattern(self) -> TimePattern | None:
        clears = self.trigger is Trigger.EDGE
        if self.for_:
            return Hold(self.for_, clears)
        if self.count and self.within:
            return Count(self.count, self.within, clears)
        if self.silence:
            return Silence(self.silence, clears, keyed=self.key is not None)
        return Edge() if clears else None

    def describe(self) -> str:
        """The conditions in plain words, to follow "if". Empty for a rule that fires on every event."""
        words = describe(self.conditions)
        if self.silence:
            such = f" where {words}" if words else ""
            words = f"no event{such} comes for {format_duration(self.silence)}"
        elif self.for_:
            words = f"{words or 'the source reads well'} for {format_duration(self.for_)}"
        elif self.count and self.within:
            words = f"{words or 'an event comes'} {self.count} times within {format_duration(self.within)}"
        elif self.trigger is Trigger.EDGE:
            words = f"{words or 'the source reads well'} (only when that begins)"
        if self.key:
            words = f"{words or 'an event comes'}, for each {self.key}"
        if self.for_each:
            items = "new item" if self.for_each == ADDED else f"item of {self.for_each}"
            words = f"{words or 'an event comes'}, with one run for each {items}"
        return words
