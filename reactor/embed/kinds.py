"""Adds kinds of source, action, check and operator in code, as an entry point does for a package."""

from collections.abc import Callable
from typing import Any, TypeVar

from conditions.operators.base import OPERATORS
from executor.actions.base import ACTIONS, Action
from executor.checks.base import CHECKS, Check
from reactor_core.config import Registry
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from sources.base import SOURCES, Source

KindClass = TypeVar("KindClass", bound=type[Source] | type[Action] | type[Check])


def register(kind: KindClass) -> KindClass:
    """A class decorator. Rules name the class by the default of its `kind` field."""
    registries: dict[type, Registry[Any]] = {Source: SOURCES, Action: ACTIONS, Check: CHECKS}
    for base, registry in registries.items():
        if isinstance(kind, type) and issubclass(kind, base):
            if not isinstance(name := kind.model_fields["kind"].default, str):
                raise InvalidInput(
                    f'{kind.__name__} has no name; give it a field like kind: Literal["x"] = "x"'
                )
            registry.register(name, kind)
            return kind
    raise InvalidInput(f"{kind!r} is not a subclass of Source, Action or Check; see also register_operator")


def register_operator(name: str, test: Callable[[Json, Json], object]) -> None:
    """Makes `op: name` call `test(actual, expected)` for each selected value."""
    OPERATORS.register(name, test)
