"""What Reactor must know of an ACP agent to set it up by itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from executor.agents.endpoint import Provider

AGENTS_CHOICE = "default"
"""Stands for the model's name when the rule leaves it to the agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnersLogin:
    """The part of the owner's login that a run gets."""

    model: str | None
    file: Path
    keys: tuple[str, ...]
    hosts: tuple[str, ...]
    env: dict[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelAccess:
    """How the agent reaches its model in one run."""

    model: str | None
    """None leaves the choice to the agent."""
    provider: Provider | None = None
    url: str | None = None
    """The origin of the run's gateway. Without one, the agent uses its login."""
    key: str = ""
    logins: tuple[str, ...] = ()
    """The keys of the login file that the agent gets."""


@dataclass(frozen=True, slots=True)
class Setup:
    """The variables and the files with which the agent asks nothing and sends no statistics."""

    env: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)
    """By their path in the agent's home."""
    home_variables: tuple[str, ...] = ()
    """Further variables that must name that home."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Login:
    """Where the agent keeps the login of a subscription."""

    file: str
    """Its path in the agent's home."""
    hosts: Mapping[str, tuple[str, ...]]
    """The keys of that file that are a login, and the hosts that each needs."""
    other_keys: tuple[str, ...] = ()
    """Those that belong to such a login. The agent gets no others."""
    advice: str
    variable: str | None = None
    """A variable that holds a token, in place of the file."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The description of one agent."""

    name: str
    command: tuple[str, ...]
    package: str
    """The npm package that has the command."""
    provider: Provider | None
    """None if it can use the models of any."""
    home_variable: str
    usual_home: Path
    """Where the owner's files are without that variable, from the owner's home folder."""
    login: Login
    set_up: Callable[[ModelAccess], Setup]
