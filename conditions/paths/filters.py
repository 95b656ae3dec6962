"""What the comparisons and functions inside a filter mean (RFC 9535, sections 2.3.5 and 2.4)."""

import re
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from conditions.numbers import is_number
from conditions.paths.plain import MISSING
from conditions.regex import Regex, compile_regex
from conditions.values import same
from reactor_core.errors import InvalidInput
from reactor_core.event import Json

_DOT_OUTSIDE_CLASS = re.compile(r"(\\.|\[(?:\\.|[^\]\\])*\]?)|\.", re.DOTALL)


class TermType(Enum):
    """The type of an expression in a filter. The values are the words that messages use."""

    VALUE = "one value"
    NODES = "a path"
    LOGICAL = "a test"


class FilterFunction(NamedTuple):
    """A function that a filter can call, with the types of its arguments and its result."""

    takes: tuple[TermType, ...]
    gives: TermType
    call: Callable[..., Json]


def _less(left: Json, right: Json) -> bool:
    ordered = (is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str))
    return ordered and bool(left < right)


@lru_cache(maxsize=256)
def _standard_regex(pattern: str) -> Regex | None:
    # The standard's dot leaves out a carriage return too, and a bad pattern just matches nothing.
    try:
        return compile_regex(_DOT_OUTSIDE_CLASS.sub(lambda match: match[1] or r"[^\n\r]", pattern))
    except InvalidInput:
        return None


def _regex_function(test: Callable[[Regex, str], bool]) -> FilterFunction:
    def call(text: Json, pattern: Json) -> bool:
        regex = _standard_regex(pattern) if isinstance(text, str) and isinstance(pattern, str) else None
        return regex is not None and test(regex, text)

    return FilterFunction((TermType.VALUE, TermType.VALUE), TermType.LOGICAL, call)


def _length(value: Json) -> Json:
    return len(value) if isinstance(value, (str, list, dict)) else MISSING


FUNCTIONS = {
    "length": FilterFunction((TermType.VALUE,), TermType.VALUE, _length),
    "count": FilterFunction((TermType.NODES,), TermType.VALUE, len),
    "value": FilterFunction(
        (TermType.NODES,), TermType.VALUE, lambda nodes: nodes[0] if len(nodes) == 1 else MISSING
    ),
    "match": _regex_function(Regex.is_all_of),
    "search": _regex_function(Regex.occurs_in),
}

COMPARISONS: dict[str, Callable[[Json, Json], bool]] = {
    "==": same,
    "=": same,
    "!=": lambda left, right: not same(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
    "<=": lambda left, right: _less(left, right) or same(left, right),
    ">=": lambda left, right: _less(right, left) or same(left, right),
    "=~": FUNCTIONS["search"].call,
}
