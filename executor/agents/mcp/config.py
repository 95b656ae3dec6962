"""The `agent.mcp` keys of a rule."""

import re
import shlex
from hashlib import sha256
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conditions.parse import mistake_at
from executor.workspace.config import EnvTemplate
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.fields import PlainText, PositiveDuration, one_or_many
from reactor_core.templates.url import check_url

SEPARATOR = "__"
_MAX_TOOL_NAME = 64  # the least that a model's provider allows


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(?:[_-][A-Za-z0-9]+)*", name) or len(name) > 24:
        raise InvalidInput(
            f'"{name}" cannot name a server; use up to 24 letters and digits, with a single _ or - between'
        )
    return name


def _as_words(written: object) -> object:
    try:
        return shlex.split(written) if isinstance(written, str) else written
    except ValueError:
        raise InvalidInput(
            "a quote in this command is not closed; close it, or write a list of words"
        ) from None


ServerName = Annotated[str, AfterValidator(_server_name)]
_Command = Annotated[
    tuple[PlainText, ...],
    Field(min_length=1),
    BeforeValidator(_as_words, json_schema_input_type=str | list[str | float]),
]


class McpServer(Config):
    """One MCP server: a program that Reactor starts, or an address."""

    command: _Command | None = Field(None, description="a program and its arguments; it runs as you")
    env: dict[PlainText, EnvTemplate] = Field(default_factory=dict)
    url: Annotated[EnvTemplate, AfterValidator(check_url)] | None = Field(
        None, description="a server that speaks Streamable HTTP"
    )
    headers: dict[PlainText, EnvTemplate] = Field(default_factory=dict)
    tools: Annotated[tuple[PlainText, ...], one_or_many(str)] | None = Field(
        None, description="the server's tools to offer; by default all"
    )
    timeout: PositiveDuration = Field(120, description="for the start, and for each call")

    @model_validator(mode="before")
    @classmethod
    def _has_no_args(cls, written: object) -> object:
        """The settings of other MCP clients have that key."""
        if isinstance(written, dict) and "args" in written:
            raise mistake_at(("args",), 'put the arguments in "command", as in command: [npx, -y, PACKAGE]')
        return written

    @model_validator(mode="after")
    def _is_a_program_or_an_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            both = ", and not both" * (self.url is not None)
            raise InvalidInput(f'give "command" to start a server, or "url" to connect to one{both}')
        if self.url and self.env:
            raise mistake_at(("env",), '"env" is for a "command"; give a "url" its key in "headers"')
        if self.command and self.headers:
            raise mistake_at(("headers",), '"headers" are for a "url"; give a "command" its key in "env"')
        return self


def offered_name(server: str, tool: str) -> str:
    """What the model and the trace call a server's tool. Two tools never get the same name."""
    name = f"{server}{SEPARATOR}{tool}"
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if safe == name and len(name) <= _MAX_TOOL_NAME:
        return name
    return f"{safe[: _MAX_TOOL_NAME - 7]}_{sha256(name.encode(errors='replace')).hexdigest()[:6]}"
