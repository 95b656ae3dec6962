"""The `agent` keys of a rule, and the daemon's model settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from executor.spend import Price
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.fields import Duration, PlainText, PositiveDuration
from reactor_core.templates import Template

ToolName = Literal["read_file", "write_file", "edit_file", "search", "run_command"]


class AgentOptions(Config):
    """Which agent does the work, with which model, tools and limits."""

    backend: str = "builtin"
    model: PlainText | None = Field(None, description="provider:name; by default the daemon's model")
    price: Price | None = None
    command: tuple[str, ...] | None = Field(None, description="starts the ACP agent")
    max_steps: PositiveInt = Field(50, description="the most model requests in one attempt")
    max_output: PositiveInt = 8192
    timeout: PositiveDuration = 1800
    retry_for: Duration = Field(600, description="how long a refused model request is sent again")
    context: PositiveInt | None = Field(None, description="the tokens that the model can read at once")
    repair: NonNegativeInt = Field(0, description="times that a failed check goes back to the agent")
    tools: tuple[ToolName, ...] | None = None
    approve: tuple[ToolName, ...] = Field((), description="tools whose every call waits for the owner")
    sandbox: Literal["on", "off"] = "on"
    network: bool = False
    env: dict[PlainText, Template] = Field(default_factory=dict)
    read: tuple[PlainText, ...] = ()
    write: tuple[PlainText, ...] = ()


@dataclass(frozen=True, slots=True)
class ModelDefaults:
    """The daemon's model settings, which apply where a rule sets none."""

    model: str | None = None
    url: str | None = None
    key: str | None = None
    price: Price | None = None


def reject_unsupported_keys(options: AgentOptions, reasons: Mapping[str, str]) -> None:
    """Raises `InvalidInput` if the rule sets a key that an external agent would ignore.

    `reasons` adds the keys of one back end. Each value says why, and what to do instead.
    """
    own = {
        "tools": "brings its own tools",
        "retry_for": "retries by itself",
        "context": "fits its own context",
    }
    refused = {key: f"it {does}; remove the key, or use the built-in agent" for key, does in own.items()}
    refused |= reasons
    if not options.network:
        refused["network"] = (
            "it needs the network to reach its model; remove the key, or use the built-in agent"
        )
    for key, reason in refused.items():
        if key in options.model_fields_set:
            raise InvalidInput(f'the "{options.backend}" back end cannot honour agent.{key}: {reason}')
