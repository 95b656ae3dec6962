"""Templates in a source's keys. No event exists yet, so they see only `env` and `vars`."""

from collections.abc import Callable
from operator import is_
from pathlib import PurePath
from typing import TypeVar

from pydantic import AfterValidator, BaseModel, SecretStr

from reactor_core.environment import Environment
from reactor_core.errors import Failure, InvalidInput
from reactor_core.event import Json
from reactor_core.templates import env_scope, render_text, uses, variables
from reactor_core.templates.values import AUTHOR_VARIABLES, Env

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


def _uses_only_env(value: T) -> T:
    if others := variables(value) - AUTHOR_VARIABLES:
        raise InvalidInput(f'a source can use only "env" and "vars" in its templates, not "{min(others)}"')
    return value


ENV_ONLY = AfterValidator(_uses_only_env)


def source_scope(environment: Environment) -> dict[str, Json]:
    return {"env": env_scope(environment), "vars": environment.vars}


class KeyRenderer:
    """Renders the `env` templates in all keys of a source that does not render them itself."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._env = _RecordingEnv(environment)

    def render(self, source: Model) -> Model:
        """A copy with the values in place. Raises Failure, which names a variable that is not set."""
        scope = {"env": self._env, "vars": self._environment.vars}
        rendered: Model = _map_templates(source, lambda text: render_text(text, scope))
        return rendered

    def is_outdated(self) -> bool:
        """Whether a variable that `render` asked for has been set, changed or removed since."""
        try:
            return any(self._environment.peek(name) != value for name, value in self._env.values.items())
        except Failure:  # `.env` cannot be read just now.
            return False


def has_env_templates(source: BaseModel) -> bool:
    return _map_templates(source, lambda _: "") is not source


class _RecordingEnv(Env):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.values: dict[str, str | None] = {}

    def read(self, name: str) -> str | None:
        value = self.values[name] = super().read(name)
        return value


def _is_template(text: str) -> bool:
    return uses(text, "env") or uses(text, "vars")


def _map_templates(value: Json, render: Callable[[str], str]) -> Json:
    """A copy with each text that uses `env` or `vars` rendered, or the very same object if it holds none.

    Other text with braces stays, since it may be a template in the source's own language.
    """
    if isinstance(value, str):
        return render(value) if _is_template(value) else value
    if isinstance(value, SecretStr | PurePath):
        text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        return type(value)(render(text)) if _is_template(text) else value
    if isinstance(value, BaseModel | dict):
        members = dict(iter(value)) if isinstance(value, BaseModel) else value
        mapped = {key: _map_templates(member, render) for key, member in members.items()}
        if not (changed := {key: member for key, member in mapped.items() if member is not members[key]}):
            return value
        return value.model_copy(update=changed) if isinstance(value, BaseModel) else mapped
    if type(value) in (list, tuple, set, frozenset):
        items = [_map_templates(item, render) for item in value]
        return value if all(map(is_, items, value)) else type(value)(items)
    return value
