"""Jinja's sandbox, with every operation that builds something charged to the rendering's budget."""

import operator
from collections.abc import Callable, Iterator, Sized
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, UndefinedError, pass_context
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.tests import TESTS
from jinja2.utils import Namespace
from pydantic_core import to_json

from reactor_core.errors import Dangerous, Repairable
from reactor_core.templates import filters
from reactor_core.templates.budget import ITEM_SIZE, RenderBudget, size_of
from reactor_core.templates.values import MISSING, Env, Piece, Value, ValueOrigin, member, missing, text_of

_MAX_NUMBER_BITS = 4096
_MAX_RANGE_LENGTH = 100_000
_STEPS_OF_A_CALL = 5  # it takes about as long as that many other steps
_ORIGINS = {origin.value: origin for origin in ValueOrigin}


@dataclass(slots=True)
class Rendering:
    """The state of one rendering of a template."""

    budget: RenderBudget = field(default_factory=RenderBudget)
    pieces: list[Piece] = field(default_factory=list)
    env: Env | None = None
    """Set once a secret has been read."""


# Jinja's context does not reach into every filter call, as under `map`.
current: ContextVar[Rendering] = ContextVar("rendering")


class _MissingValue(StrictUndefined):
    """Fails when used. Its message is worded only then, as most end in `default` or `is defined`."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        if isinstance(self._undefined_obj, _Lookup):
            return str(missing(self._undefined_obj.owner, self._undefined_name, self._undefined_obj.path))
        if self._undefined_hint is None and self._undefined_name:
            return f'"{self._undefined_name}" is undefined here'
        return super()._undefined_message


@dataclass(frozen=True, slots=True)
class _Lookup:
    owner: Any
    path: str


def _defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def _data(value: Any) -> Any:
    """Refuses what has no JSON form, before a Python object's spelling can reach anyone."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    not_json: list[Any] = []
    if isinstance(value, (dict, list, tuple)):
        to_json(value, fallback=not_json.append)
    else:
        not_json.append(value)
    if not_json:
        _defined(not_json[0])
        raise UndefinedError("a macro, loop or namespace is not a value; call it, or name one of its parts")
    return value


def _charged(value: Any) -> Any:
    budget = current.get().budget
    budget.step()
    budget.spend(value)
    return value


def _member(owner: Any, key: Any, path: str = "") -> Any:
    if isinstance(owner, Undefined):
        return owner
    found = member(owner, _defined(key))
    if found is not MISSING:
        if isinstance(owner, Env):
            current.get().env = owner
        return found
    if isinstance(key, str) and key.startswith("__"):
        raise Dangerous(f'a template may not reach into Python, as "{key[:80]}" would; remove it')
    # Jinja's own helpers have attributes, as does a group of `groupby`.
    if (
        isinstance(owner, LoopContext | Namespace | tuple)
        and isinstance(key, str)
        and not key.startswith("_")
    ):
        found = getattr(owner, key, MISSING)
        if found is not MISSING and not callable(found):
            return found
    return _MissingValue(obj=_Lookup(owner, path), name=key)


def _method(owner: Any, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    if not isinstance(_defined(owner), str | dict | list | tuple | LoopContext) or not hasattr(owner, name):
        raise UndefinedError(f"{name}() does not work on this kind of value")
    if estimate_size := filters.METHOD_SIZES.get(name):
        current.get().budget.expect(estimate_size(owner, *arguments, **keywords))
    result = getattr(owner, name)(*arguments, **keywords)
    return _charged(list(result) if name in ("items", "keys", "values") else result)


@pass_context
def _printed(_: Context, value: Any) -> str:
    """Asks for the context, which keeps Jinja from computing constants outside the budget as it compiles."""
    return _text(value)


def _text(value: Any) -> str:
    text: str = _charged(value if isinstance(value, str) else text_of(_data(value)))
    return text


def _write(text: str) -> None:
    current.get().pieces.append(_charged(text))


def _emit(value: Any, origin: int) -> None:
    current.get().pieces.append(Value(_charged(_data(value)), _ORIGINS[origin]))


def _secret(value: Any) -> Any:
    """Marks what was computed from `env`, as redaction would not know it from the value itself."""
    if (env := current.get().env) and isinstance(value, str | list):
        env.protect(text_of(_data(value)))
    return value


def _counted(items: Any) -> Iterator[Any]:
    step = current.get().budget.step
    for item in items:
        step()
        yield item


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    if len(numbers[: _MAX_RANGE_LENGTH + 1]) > _MAX_RANGE_LENGTH:
        raise Repairable(
            f"a template's range may hold {_MAX_RANGE_LENGTH:,} numbers; do this work in a command"
        )
    current.get().budget.expect(len(numbers) * ITEM_SIZE)
    return list(numbers)


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters ask Jinja for its environment or context, which then comes before the value.
    at = int(hasattr(function, "jinja_pass_arg"))
    estimate_size = filters.FILTER_SIZES.get(name)

    @wraps(function)
    def metered(*arguments: Any, **keywords: Any) -> Any:
        if name in filters.RETURN_INPUT:
            return function(*arguments, **keywords)
        value, rest = _defined(arguments[at]), arguments[at + 1 :]
        if name in filters.TAKE_TEXT and not isinstance(value, str):
            value = _text(value)
        elif name in ("tojson", "urlencode"):
            _data(value)
        if estimate_size:
            current.get().budget.expect(estimate_size(value, *map(_defined, rest), **keywords))
        result = function(*arguments[:at], value, *rest, **keywords)
        if isinstance(result, Iterator):
            result = list(_counted(result))
        # A marked-up string would escape whatever it is joined with.
        return _charged(str(result) if isinstance(result, str) else result)

    return metered


def _check_operation(symbol: str, left: Any, right: Any) -> None:
    if symbol == "%" and isinstance(left, str):
        raise UndefinedError("% works on numbers only; for text write '%s' | format(x)")
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() * right if symbol == "**" else left.bit_length() + right.bit_length()
        if bits > _MAX_NUMBER_BITS:
            raise Repairable("the template computes a number of over 1,000 digits; do this work in a command")
    elif symbol == "*":
        repeated, times = (left, right) if isinstance(right, int) else (right, left)
        if isinstance(repeated, Sized) and isinstance(times, int):
            current.get().budget.expect(size_of(repeated) * times * ITEM_SIZE)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        return _member(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _charged(obj[argument]) if isinstance(argument, slice) else _member(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        _check_operation(operator, _defined(left), _defined(right))
        return _charged(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not (isinstance(_defined(function), Macro) or function in FUNCTIONS.values()):
            raise UndefinedError("only macros, range(), dict() and namespace() can be called")
        current.get().budget.step(_STEPS_OF_A_CALL)
        return _charged(super().call(context, function, *arguments, **keywords))


def _divisible(value: Any, num: Any) -> bool:
    _check_operation("%", value, num)
    return bool(operator.mod(value, num) == 0)


FUNCTIONS: dict[str, Any] = {"range": _range, "dict": dict, "namespace": Namespace}
_INTERNAL_FILTERS: dict[str, Callable[..., Any]] = {
    "_charged": _charged,
    "_emit": _emit,
    "_member": _member,
    "_method": _method,
    "_secret": _secret,
    "_text": _printed,
    "_counted": _counted,
    "_write": _write,
}
"""Templates are rewritten to call these, as filters that they cannot name themselves."""

SANDBOX = _Sandbox(
    undefined=_MissingValue,
    keep_trailing_newline=True,
    comment_start_string="{# ",
    optimized=False,
)
SANDBOX.globals = FUNCTIONS
SANDBOX.filters = {
    name: _metered(name, function) for name, function in filters.ALLOWED.items()
} | _INTERNAL_FILTERS
# Jinja's would apply "%" to text, which formats it.
SANDBOX.tests = TESTS | {
    "divisibleby": _divisible,
    "even": lambda value: _divisible(value, 2),
    "odd": lambda value: not _divisible(value, 2),
}
