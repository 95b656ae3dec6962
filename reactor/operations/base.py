"""The `@operation` decorator, the `Call` that each operation receives, and how servers find operations.

An operation is an async function. Its parameters are the request's arguments, and its return type is the
reply's schema. Its name and docstring appear in the OpenAPI document.
"""

import inspect
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar, get_type_hints

import anyio
from pydantic import BaseModel, ConfigDict, create_model

from reactor.engine.live_rule import LiveRule
from reactor.engine.rules.registry import RuleState
from reactor.insight.history import RuleHistory
from reactor.permissions.admission import Admission
from reactor.permissions.ownership import Caller, CallerScope, CallerScopes, Role, not_yours
from reactor.permissions.tombstones import Tombstones
from reactor.permissions.visibility import Visibility
from reactor.runtime import Runtime
from reactor_core.errors import Conflict, Forbidden, StorageError

P = ParamSpec("P")
R = TypeVar("R")
Method = Literal["GET", "POST", "PUT", "DELETE"]
_COMMIT_TIMEOUT = 20.0

RAW_BODY = object()
RuleText = Annotated[str, RAW_BODY]
"""Over HTTP, this argument is the whole body, in YAML or JSON."""


@dataclass(frozen=True, slots=True)
class Call:
    """The first argument of every operation: the daemon, and who is asking.

    Its methods build the objects of `permissions` and `insight` from the parts of the daemon that they need.
    """

    runtime: Runtime
    caller: Caller

    @property
    def by_agent(self) -> bool:
        return self.caller.role is Role.AGENT

    def scopes(self) -> CallerScopes:
        runtime = self.runtime
        return CallerScopes(runtime.state_store, runtime.home.path, runtime.settings.default_workspace)

    def scope(self) -> CallerScope:
        """The caller's session and folder. Raises if the client sent ones that it may not use."""
        return self.scopes().of(self.caller)

    def visibility(self) -> Visibility:
        scope = None if self.caller.role is Role.OWNER else self.scope()
        return Visibility(scope, self.runtime.registry.rules, Tombstones(self.runtime.state_store))

    def own_rule(self, name: str) -> LiveRule:
        """The rule, if the caller may change it."""
        live = self.runtime.registry.get(name)
        if self.caller.role is not Role.OWNER and not self.scope().owns(live.definition):
            raise not_yours(name, live.definition.provenance)
        return live

    def admission(self) -> Admission:
        runtime, registry = self.runtime, self.runtime.registry
        return Admission(
            live_rules=registry.rules,
            stored=registry.defined,
            from_files=registry.served,
            tombstones=Tombstones(runtime.state_store),
            has_open_runs=lambda name: bool(runtime.runs.queues[name].entries),
            is_reserved=registry.identities.is_reserved,
            settings=runtime.settings,
            services=runtime.services,
            zone=runtime.zone,
            own_url=runtime.url,
        )

    def history(self) -> RuleHistory:
        runtime = self.runtime
        return RuleHistory(
            reads=runtime.reads,
            journal=runtime.journal,
            state_store=runtime.state_store,
            memories=runtime.decider.memories,
            settings=runtime.settings,
            database=runtime.home.database,
        )


@dataclass(frozen=True, slots=True)
class Operation:
    """A function, and the HTTP method and path at which it is served."""

    method: Method
    path: str
    function: Callable[..., Awaitable[Any]]


def operation(
    method: Method, path: str, *also: Role, writes: bool | None = None
) -> Callable[[Callable[Concatenate[Call, P], Awaitable[R]]], Callable[Concatenate[Call, P], Awaitable[R]]]:
    """Declares an operation. The owner may call every one, and `also` names who else may.

    One that `writes` is refused while the database is full, and answers only once its work is stored.
    By default every method but GET writes.
    """
    writes = method != "GET" if writes is None else writes

    def decorate(
        function: Callable[Concatenate[Call, P], Awaitable[R]],
    ) -> Callable[Concatenate[Call, P], Awaitable[R]]:
        @wraps(function)
        async def guarded(call: Call, /, *args: P.args, **kwargs: P.kwargs) -> R:
            if call.caller.role is not Role.OWNER and call.caller.role not in also:
                raise Forbidden("only the owner may do this, with the `reactor` command or the task centre")
            if writes:
                call.runtime.journal.require_writable()
            result = await function(call, *args, **kwargs)
            if writes:
                await wait_until_stored(call.runtime)
            return result

        guarded.operation = Operation(method, path, guarded)  # type: ignore[attr-defined]
        return guarded

    return decorate


def require_agreed(runtime: Runtime, live: LiveRule) -> None:
    """Raises for a rule that waits for the owner to confirm or accept it."""
    if (state := runtime.registry.state(live)) in (RuleState.UNCONFIRMED, RuleState.SUGGESTED):
        raise Conflict(f'"{live.name}" is {state}, so it cannot run until the owner agrees')


async def wait_until_stored(runtime: Runtime) -> None:
    """Waits until all that was written so far is on disk."""
    with anyio.move_on_after(_COMMIT_TIMEOUT):
        return await runtime.journal.stored()
    raise StorageError(
        f"the change is made, but not stored yet: {runtime.journal.problem or 'the disk is slow'}"
    )


def all_operations() -> list[Operation]:
    """Every operation in this package. Fixed paths come first, so that a `{name}` cannot hide one."""
    package = import_module(__package__)
    modules = [import_module(f"{__package__}.{each.name}") for each in pkgutil.iter_modules(package.__path__)]
    values = (value for module in modules for value in vars(module).values())
    found = {each for value in values if isinstance(each := getattr(value, "operation", None), Operation)}
    return sorted(found, key=lambda each: (each.path.count("{"), each.path, each.method))


def arguments_model(function: Callable[..., object], extra: Literal["allow", "forbid"]) -> type[BaseModel]:
    """A pydantic model of the function's parameters, without the first, which is the `Call`."""
    hints = get_type_hints(function, include_extras=True)
    _call, *parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        each.name: (hints[each.name], ... if each.default is each.empty else each.default)
        for each in parameters
        if each.kind is not each.VAR_KEYWORD
    }
    return create_model("Arguments", __config__=ConfigDict(extra=extra), **fields)
