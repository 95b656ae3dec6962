"""Keys that an action and a check share: those of a command, and those of an HTTP request."""

import re
import shlex
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from executor.context import Context
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import PlainText, PositiveDuration
from reactor_core.network import NetworkKey, describe_network
from reactor_core.parsing.json_text import dump
from reactor_core.processes import Completed
from reactor_core.templates import CommandLine, Template, UrlTemplate, render_command, render_header

_HARMLESS = re.compile(r"[\w@%+=:,./-]+|\{\{ [\w.\[\]-]+ \}\}", re.ASCII)
_EXIT_MEANINGS = {
    126: " (not executable)",
    127: " (program not found)",
    137: " (killed, perhaps for lack of memory)",
}


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InvalidInput(f'"{name}" cannot name a variable; use letters, digits and _')
    return name


class CommandKeys(Config):
    """The keys of the `shell` action and the `command` check."""

    # The key is `run`, which is also the name of the method that does the work.
    command: CommandLine = Field(
        alias="run", description="text for sh, or a list of a program and its arguments"
    )
    timeout: PositiveDuration = 600
    env: dict[Annotated[str, AfterValidator(_variable_name)], Template] = Field(default_factory=dict)
    network: NetworkKey | None = Field(
        None, description="in a sandbox: true, false or a list of hosts; by default agent.network"
    )

    runs_commands: ClassVar[bool] = True

    async def execute(self, context: Context) -> "Completed":
        stdin = dump(context.event_document()) + b"\n"
        return await context.command(
            self.command, timeout=self.timeout, env=self.env, stdin=stdin, network=self.network
        )

    def written(self) -> str:
        return self.command.strip() if isinstance(self.command, str) else shlex.join(self.command)

    def described(self) -> str:
        """The command as written, with its own network access if it states one."""
        access = "" if self.network is None else f" ({describe_network(self.network)})"
        return f"`{self.written()}`{access}"

    def rendered(self, context: Context) -> str:
        """The command with its values in place. One that could be taken for code stays a variable."""
        argv, values = render_command(self.command, context.scope)
        if not isinstance(self.command, str):
            return shlex.join(argv)
        if all(map(_HARMLESS.fullmatch, values.values())):
            return context.render(self.command).strip()
        return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items()) + argv[-1].strip()

    def preview_details(self, context: Context) -> dict[str, Json]:
        details: dict[str, Json] = {
            "workspace": str(context.place.path),
            "sandbox": context.place.command_sandbox() is not None,
        }
        if self.network is not None:
            details["network"] = list(self.network) if isinstance(self.network, tuple) else self.network
        if self.env:
            details["env"] = {name: context.render(value) for name, value in self.env.items()}
        return details


def describe_exit(exit_code: int) -> str:
    return f"exited with {exit_code}{_EXIT_MEANINGS.get(exit_code, '')}"


_ORIGIN = re.compile(r"\s*(?:\w+://(?:[^/?#]*@)?)?([^/?#]*)")


def host_of(url: str) -> str:
    """All of a URL that a trace shows, since its path or password can be a secret."""
    found = _ORIGIN.match(url)
    return found[1] if found else ""


class RequestKeys(Config):
    """The keys of the `webhook` action and the `http` check."""

    url: UrlTemplate
    headers: dict[PlainText, Template] = Field(default_factory=dict)
    timeout: PositiveDuration = 30

    def rendered_headers(self, context: Context) -> dict[str, str]:
        return {
            name.strip().lower(): render_header(value, context.scope) for name, value in self.headers.items()
        }
