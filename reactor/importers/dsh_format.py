"""A rule as dsh-reactor stores it in rules.json."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from reactor_core.event import Json

_RUNTIME_STATE = frozenset({"ruleState", "lastTriggered", "lastPayload", "triggerCount"})


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", defer_build=True, allow_inf_nan=False)

    def unknown_keys(self) -> Iterator[str]:
        """At any depth. Keys that start with "_" are comments."""
        yield from (key for key in self.model_extra or () if key[:1] != "_" and key not in _RUNTIME_STATE)
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, Part):
                    yield from part.unknown_keys()


class Source(Part):
    kind: Literal["http-poll", "file-watch", "command", "webhook"]
    target: str = ""
    interval_ms: float | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    method: str | None = None


class Condition(Part):
    field: str
    op: str
    value: Json = None


class Action(Part):
    kind: Literal["shell", "webhook", "agent-talk"]
    target: str
    payload: dict[str, Json] = Field(default_factory=dict)
    session: str | None = None


class Verify(Part):
    type: Literal["file-exists", "command"]
    path: str = ""
    cmd: str = ""
    timeout_ms: float | None = None


class Budget(Part):
    """Zero means no limit."""

    max_tokens_per_run: int = 0
    max_runs_per_day: int = 0
    max_retries: int = 0
    max_runtime_ms: float = 0


class Constraints(Part):
    working_dir: str | None = None
    max_steps: int | None = None
    timeout_minutes: float = 0
    allowed_tools: list[str] = Field(default_factory=list)
    budget: Budget = Field(default_factory=Budget)
    required_capabilities: list[str] = Field(default_factory=list)
    verify: Verify | None = None


class Rule(Part):
    id: str = ""
    name: str = ""
    description: str | None = None
    source: Source
    conditions: list[Condition] = Field(default_factory=list)
    condition_logic: Literal["AND", "OR"] | None = None
    mode: Literal["action", "goal"] | None = None
    actions: list[Action] = Field(default_factory=list)
    goal: str | None = None
    constraints: Constraints = Field(default_factory=Constraints)
    cooldown_ms: float | None = None
    aggregation_window_ms: float | None = None
    risk_level: str | None = None
    require_approval: bool = False
    enabled: bool = False
