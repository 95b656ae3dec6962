"""The `agent` keys of a rule, and the daemon's model settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from conditions.parse import mistake_at
from executor.agents.mcp.config import SEPARATOR, McpServer, ServerName
from executor.spend import Price
from reactor_core.config import Config
from reactor_core.errors import InvalidInput, did_you_mean
from reactor_core.fields import Duration, PlainText, PositiveDuration
from reactor_core.network import NetworkKey
from reactor_core.templates import Template

ToolName = Literal["read_file", "write_file", "edit_file", "search", "run_command", "fetch_page"]
NO_LOGIN = "only claude-code, codex, gemini and opencode choose between a key and a login; remove it"


class AgentOptions(Config):
    """Which agent does the work, with which model, tools and limits."""

    backend: str = "builtin"
    model: PlainText | None = Field(None, description="provider:name; by default the daemon's model")
    price: Price | None = None
    command: tuple[str, ...] | None = Field(None, description="starts the ACP agent")
    login: bool = Field(False, description="use the agent's own login, even if there is an API key")
    max_steps: PositiveInt = Field(50, description="the most model requests in one attempt")
    max_output: PositiveInt = 8192
    timeout: PositiveDuration = 1800
    retry_for: Duration = Field(600, description="how long a refused model request is sent again")
    context: PositiveInt | None = Field(None, description="the tokens that the model can read at once")
    repair: NonNegativeInt = Field(0, description="times that a failed check goes back to the agent")
    tools: tuple[ToolName, ...] | None = None
    approve: tuple[ToolName | str, ...] = Field(
        (), description="tools or MCP servers whose every call waits for the owner"
    )
    sandbox: Literal["on", "off"] = "on"
    network: NetworkKey = Field(False, description="true, false, or the only hosts that it may reach")
    mcp: dict[ServerName, McpServer] = Field(default_factory=dict, description="MCP servers, by name")
    env: dict[PlainText, Template] = Field(default_factory=dict)
    read: tuple[PlainText, ...] = ()
    write: tuple[PlainText, ...] = ()

    @model_validator(mode="after")
    def _network_fits(self) -> Self:
        if isinstance(self.network, tuple) and self.sandbox == "off":
            raise mistake_at(("network",), "a list of hosts needs the sandbox; remove it, or `sandbox: off`")
        if "fetch_page" in (self.tools or ()) and not self.network:
            raise mistake_at(("tools",), "fetch_page needs agent.network; list the hosts that it may read")
        return self

    @model_validator(mode="after")
    def _approves_known_tools(self) -> Self:
        if self.backend != "builtin":  # Its `check_options` judges the key.
            return self
        for name in self.approve:
            if name not in get_args(ToolName) and name.partition(SEPARATOR)[0] not in self.mcp:
                meant = "run_command" if name.lower() in ("shell", "bash") else name
                hint = did_you_mean(meant, (*get_args(ToolName), *self.mcp))
                if self.mcp:
                    hint = f" (a server's tool is written like {next(iter(self.mcp))}{SEPARATOR}TOOL){hint}"
                raise mistake_at(("approve",), f'unknown tool "{name}"{hint}')
        return self


@dataclass(frozen=True, slots=True)
class ModelDefaults:
    """The daemon's model settings, which apply where a rule sets none."""

    model: str | None = None
    url: str | None = None
    key: str | None = None
    price: Price | None = None


def reject_unsupported_keys(
    options: AgentOptions, reasons: Mapping[str, str], *, has_login: bool = False
) -> None:
    """Raises `InvalidInput` if the rule sets a key that an external agent would ignore.

    `reasons` adds the keys of one back end. Each value says why, and what to do instead.
    """
    own = {
        "tools": "brings its own tools",
        "mcp": "brings its own tools",
        "retry_for": "retries by itself",
        "context": "fits its own context",
    }
    refused = {key: f"it {does}; remove the key, or use the built-in agent" for key, does in own.items()}
    refused |= reasons if has_login else {"login": NO_LOGIN, **reasons}
    for key, reason in refused.items():
        if key in options.model_fields_set:
            raise InvalidInput(f'the "{options.backend}" back end cannot honour agent.{key}: {reason}')
