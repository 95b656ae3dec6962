"""What an operation is: who may call it, where it is served, and when it may answer."""

import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar, get_type_hints

import anyio
from pydantic import BaseModel, ConfigDict, create_model

from reactor.runtime import Runtime
from reactor_core.errors import Forbidden, StorageError

P = ParamSpec("P")
R = TypeVar("R")
Method = Literal["GET", "POST", "PUT", "DELETE"]
_COMMIT_PATIENCE = 20.0

RAW_BODY = object()
RuleText = Annotated[str, RAW_BODY]
"""Over HTTP, this argument is the whole body, in YAML or JSON."""


class Role(StrEnum):
    OWNER = "owner"
    AGENT = "agent"
    VIEWER = "viewer"


@dataclass(frozen=True, slots=True)
class Caller:
    role: Role
    session: str | None = None
    folder: Path | None = None
    """Where the client works."""


@dataclass(frozen=True, slots=True)
class Call:
    runtime: Runtime
    caller: Caller


@dataclass(frozen=True, slots=True)
class Operation:
    method: Method
    path: str
    function: Callable[..., Awaitable[Any]]


def operation(
    method: Method, path: str, *also: Role, changes: bool | None = None
) -> Callable[[Callable[Concatenate[Call, P], Awaitable[R]]], Callable[Concatenate[Call, P], Awaitable[R]]]:
    """The owner may call any operation; `also` names who else. All but GET change something, unless told."""
    writes = method != "GET" if changes is None else changes

    def decorate(
        function: Callable[Concatenate[Call, P], Awaitable[R]],
    ) -> Callable[Concatenate[Call, P], Awaitable[R]]:
        @wraps(function)
        async def guarded(call: Call, /, *args: P.args, **kwargs: P.kwargs) -> R:
            if call.caller.role is not Role.OWNER and call.caller.role not in also:
                raise Forbidden("only the owner may do this, with the `reactor` command or the task centre")
            if writes:
                call.runtime.journal.require_room()
            result = await function(call, *args, **kwargs)
            if writes:
                await stored(call.runtime)
            return result

        guarded.operation = Operation(method, path, guarded)  # type: ignore[attr-defined]
        return guarded

    return decorate


async def stored(runtime: Runtime) -> None:
    with anyio.move_on_after(_COMMIT_PATIENCE):
        return await runtime.journal.stored()
    raise StorageError(
        f"the change is made, but not stored yet: {runtime.journal.problem or 'the disk is slow'}"
    )


def all_operations() -> list[Operation]:
    """Those with a fixed path first, so that a name in a path cannot hide one."""
    package = import_module(__package__)
    modules = [import_module(f"{__package__}.{each.name}") for each in pkgutil.iter_modules(package.__path__)]
    values = (value for module in modules for value in vars(module).values())
    found = {each for value in values if isinstance(each := getattr(value, "operation", None), Operation)}
    return sorted(found, key=lambda each: (each.path.count("{"), each.path, each.method))


def arguments_model(function: Callable[..., object], extra: Literal["allow", "forbid"]) -> type[BaseModel]:
    """The first parameter is the call itself, which nobody sends."""
    hints = get_type_hints(function, include_extras=True)
    _call, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        each.name: (hints[each.name], ... if each.default is each.empty else each.default)
        for each in parameters
        if each.kind is not each.VAR_KEYWORD
    }
    return create_model("Arguments", __config__=ConfigDict(extra=extra), **fields)
