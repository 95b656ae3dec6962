"""A rule as dsh-reactor stores it in rules.json."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from reactor_core.event import Json

_RUNTIME_STATE = frozenset({"ruleState", "lastTriggered", "lastPayload", "triggerCount"})


class DshPart(BaseModel):
    """The base of these models. It keeps unknown keys, so that the importer can report them."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow", defer_build=True, allow_inf_nan=False)

    def unknown_keys(self) -> Iterator[str]:
        """At any depth. Keys that start with "_" are comments."""
        yield from (key for key in self.model_extra or () if key[:1] != "_" and key not in _RUNTIME_STATE)
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, DshPart):
                    yield from part.unknown_keys()


class DshSource(DshPart):
    """Where events come from. `target` is a URL, a path or a command."""

    kind: Literal["http-poll", "file-watch", "command", "webhook"]
    target: str = ""
    interval_ms: float | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    method: str | None = None


class DshCondition(DshPart):
    """One test of a field of the payload."""

    field: str
    op: str
    value: Json = None


class DshAction(DshPart):
    """One fixed step. `target` is a command, a URL or a prompt."""

    kind: Literal["shell", "webhook", "agent-talk"]
    target: str
    payload: dict[str, Json] = Field(default_factory=dict)
    session: str | None = None


class DshVerify(DshPart):
    """The check of a goal's result."""

    type: Literal["file-exists", "command"]
    path: str = ""
    cmd: str = ""
    timeout_ms: float | None = None


class DshBudget(DshPart):
    """What a goal may spend. Zero means no limit."""

    max_tokens_per_run: int = 0
    max_runs_per_day: int = 0
    max_retries: int = 0
    max_runtime_ms: float = 0


class DshConstraints(DshPart):
    """The settings of goal mode."""

    working_dir: str | None = None
    max_steps: int | None = None
    timeout_minutes: float = 0
    allowed_tools: list[str] = Field(default_factory=list)
    budget: DshBudget = Field(default_factory=DshBudget)
    required_capabilities: list[str] = Field(default_factory=list)
    verify: DshVerify | None = None


class DshRule(DshPart):
    """One entry of the `rules` list."""

    id: str = ""
    name: str = ""
    description: str | None = None
    source: DshSource
    conditions: list[DshCondition] = Field(default_factory=list)
    condition_logic: Literal["AND", "OR"] | None = None
    mode: Literal["action", "goal"] | None = None
    actions: list[DshAction] = Field(default_factory=list)
    goal: str | None = None
    constraints: DshConstraints = Field(default_factory=DshConstraints)
    cooldown_ms: float | None = None
    aggregation_window_ms: float | None = None
    risk_level: str | None = None
    require_approval: bool = False
    enabled: bool = False
