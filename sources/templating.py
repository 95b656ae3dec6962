"""Templates in a source's keys. No event exists yet, so they see `env` alone."""

from typing import TypeVar

from pydantic import AfterValidator

from reactor_core.environment import Environment
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.templates import env_scope, variables

T = TypeVar("T")


def _uses_only_env(value: T) -> T:
    if others := variables(value) - {"env"}:
        raise InvalidInput(f'a source can use only "env" in its templates, not "{min(others)}"')
    return value


ENV_ONLY = AfterValidator(_uses_only_env)


def source_scope(environment: Environment) -> dict[str, Json]:
    return {"env": env_scope(environment)}
