"""The `agent` keys of a rule, and the daemon's model settings."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from executor.spend import Price
from reactor_core.config import Config
from reactor_core.fields import PositiveDuration
from reactor_core.templates import Template

ToolName = Literal["read_file", "write_file", "edit_file", "search", "run_command"]


class AgentOptions(Config):
    backend: str = "builtin"
    model: str | None = Field(None, description="provider:name; by default the daemon's model")
    price: Price | None = None
    command: tuple[str, ...] | None = Field(None, description="starts the ACP agent")
    max_steps: PositiveInt = Field(50, description="the most model requests in one attempt")
    max_output: PositiveInt = 8192
    timeout: PositiveDuration = 1800
    repair: NonNegativeInt = Field(0, description="times that a failed check goes back to the agent")
    tools: tuple[ToolName, ...] | None = None
    approve: tuple[ToolName, ...] = Field((), description="tools whose every call waits for the owner")
    sandbox: Literal["on", "off"] = "on"
    network: bool = False
    env: dict[str, Template] = Field(default_factory=dict)
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ModelDefaults:
    model: str | None = None
    url: str | None = None
    key: str | None = None
    price: Price | None = None
