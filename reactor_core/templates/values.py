"""What templates are made of, and how a value is looked up and spelt."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias

from reactor_core.environment import Environment
from reactor_core.errors import InvalidInput, Repairable, did_you_mean
from reactor_core.event import Json
from reactor_core.fields import SpeltFloat, SpeltInt
from reactor_core.parsing.json_text import clip, dump

Scope: TypeAlias = Mapping[str, Json]

AUTHOR_VARIABLES = frozenset({"env", "vars"})
"""The owner sets these, and no event can."""
VARIABLES = (
    frozenset(
        {"payload", "meta", "previous", "event", "events", "added", "key", "rule", "run", "steps", "args"}
    )
    | {"item"}
    | AUTHOR_VARIABLES
)
HOLE = "\0"
"""Stands for a value in a template's shape. No template may hold one itself."""
MISSING = object()


class ValueOrigin(Enum):
    """Where a value came from, which decides how it is escaped."""

    AUTHOR = auto()
    """Constants, `env` and `vars`: the rule's author chose it."""
    EVENT = auto()
    ENCODED = auto()
    """Event text that `urlencode` has encoded."""
    ADDRESS = auto()
    """Event text that `as_url` lets be a URL, or any part of one."""


class Value(NamedTuple):
    """What one placeholder gave."""

    data: Json
    origin: ValueOrigin


Piece: TypeAlias = str | Value
"""The author's own text, or what a placeholder gave. They stay apart until the destination is known."""


class ParsedTemplate(Protocol):
    """A template that is ready to render, whether or not it needs Jinja."""

    @property
    def variables(self) -> frozenset[str]: ...

    @property
    def is_one_placeholder(self) -> bool: ...

    def pieces(self, scope: Scope) -> list[Piece]: ...

    def shapes(self) -> Sequence[Sequence[Piece]]:
        """The sequences of pieces that the result can have, with empty values. Checks at load use them."""


class Env:
    """The `env` variable. It answers for one name at a time, and cannot be listed."""

    def __init__(self, environment: Environment | None) -> None:
        self._environment = environment

    def read(self, name: str) -> str | None:
        return self._environment.get(name) if self._environment else f"{{{{ env.{name} }}}}"

    def protect(self, derived: str) -> None:
        if self._environment:
            self._environment.protect_derived(derived)


def env_scope(environment: Environment) -> Env:
    return Env(environment)


def masked_env() -> Env:
    """For previews: `{{ env.NAME }}` renders as itself."""
    return Env(None)


def require_variable(name: str) -> None:
    if name not in VARIABLES:
        raise InvalidInput(f'unknown template variable "{name}"{did_you_mean(name, VARIABLES)}')


def member(owner: Json, key: object) -> Json:
    """A key's or an index's value, or MISSING. Never a Python attribute: `payload.items` is a key."""
    if isinstance(owner, (dict, Mapping)):
        found = owner.get(key, MISSING)
        return owner.get(str(key), MISSING) if found is MISSING and isinstance(key, int) else found
    if isinstance(owner, list | tuple | str):
        return owner[key] if isinstance(key, int) and -len(owner) <= key < len(owner) else MISSING
    if isinstance(owner, Env) and (text := owner.read(str(key))) is not None:
        return text
    return MISSING


def missing(owner: Json, key: object, path: str) -> Repairable:
    """Why `member` found nothing. `path` is how the template spells the owner, if it has a name."""
    name = clip(str(key), 80)
    if isinstance(owner, Env):
        return Repairable(f"env.{name} is not set; export it, or add it to .env in Reactor's home")
    if path == "vars" and isinstance(owner, Mapping):
        return Repairable(unset_var(name, owner))
    subject = f"{path}[{name}]" if isinstance(key, int) else f"{path}.{name}".lstrip(".")
    if isinstance(owner, Mapping):
        keys = [each for each in islice(owner, 200) if isinstance(each, str) and len(each) <= 80]
        hint = did_you_mean(name, keys)
    elif isinstance(owner, list | tuple):
        hint = f"; {path or 'its owner'} is a list of {len(owner)}"
    else:
        hint = f"; {path or 'its owner'} is {'text' if isinstance(owner, str) else text_of(owner)}"
    return Repairable(f'"{subject}" is undefined{hint}'.removesuffix(".") + _OPTIONAL)


def unset_var(name: str, known: Mapping[str, Json]) -> str:
    hint = did_you_mean(name, known) if known else ""
    return f'vars.{name} is not set{hint}; add it under "vars" in config.yaml in Reactor\'s home, and restart'


_OPTIONAL = " (if it may be absent, add `| default(...)`)"


def text_of(data: Json) -> str:
    """Text as it is, and all else as JSON."""
    if isinstance(data, str):
        return data
    return data.spelling if isinstance(data, SpeltInt | SpeltFloat) else dump(data).decode()


def shape_of(pieces: Sequence[Piece]) -> str:
    return "".join([piece if isinstance(piece, str) else HOLE for piece in pieces])
