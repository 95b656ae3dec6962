"""The `guards` and `risk` keys of a rule."""

from enum import StrEnum
from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from executor.guards.hours import Active
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.fields import Duration, PositiveDuration


class Risk(StrEnum):
    """With `high`, each run waits for the owner."""

    LOW = "low"
    HIGH = "high"


class Overlap(StrEnum):
    """What a match does while an earlier run has not finished."""

    QUEUE = "queue"
    LATEST = "latest"
    SKIP = "skip"
    REPLACE = "replace"
    PARALLEL = "parallel"


class OnCooldown(StrEnum):
    """What a match does during a cooldown."""

    SKIP = "skip"
    DEFER = "defer"


class OnBudget(StrEnum):
    """What a one-time match does when the day's budget is used up."""

    SKIP = "skip"
    DEFER = "defer"


class DailyBudget(Config):
    """Limits for one day."""

    runs_per_day: NonNegativeInt | None = None
    tokens_per_day: NonNegativeInt | None = None
    cost_per_day: NonNegativeFloat | None = Field(None, description="US dollars", allow_inf_nan=False)


class Budget(DailyBudget):
    """Limits for one day, and for one run."""

    tokens_per_run: PositiveInt | None = None


class Debounce(Config):
    """Waits for a pause in the events, and runs for the last one."""

    wait: PositiveDuration
    max_wait: PositiveDuration | None = Field(None, description="by default ten times wait")

    def due(self, first: float, now: float) -> float:
        return min(now + self.wait, first + (self.max_wait or 10 * self.wait))


class Batch(Config):
    """Collects events for one run."""

    size: PositiveInt = Field(1000, le=10_000)
    wait: PositiveDuration = Field(60, description="the longest time from a batch's first event")


class Guards(Config):
    """Limits on whether and when a match may start."""

    overlap: Overlap | None = None
    cooldown: Duration = 0
    on_cooldown: OnCooldown | None = None
    budget: Budget = Field(default_factory=Budget)
    on_budget: OnBudget = Field(OnBudget.SKIP, description="defer: a one-time match waits for the next day")
    approval_timeout: PositiveDuration = 86400
    debounce: Debounce | None = None
    batch: Batch | None = None
    active: Active | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_debounce(cls, keys: object) -> object:
        if isinstance(keys, dict) and isinstance(keys.get("debounce"), str | int | float):
            return {**keys, "debounce": {"wait": keys["debounce"]}}
        return keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.debounce and self.batch:
            raise InvalidInput("use debounce (the last event wins) or batch (one run gets all), not both")
        if self.on_cooldown and not self.cooldown:
            raise InvalidInput("on_cooldown needs a cooldown, such as cooldown: 10m")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema, handler):  # type: ignore[no-untyped-def]
        schema = handler(core_schema)
        handler.resolve_ref_schema(schema)["properties"]["debounce"]["anyOf"].append(
            {"type": ["string", "number"]}
        )
        return schema
