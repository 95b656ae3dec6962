"""The built-in comparisons and the registry of operators. A plugin's is a function of (actual, expected)."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple, TypeAlias

from conditions.numbers import is_number, number_of, why_not_a_number
from conditions.paths import CompiledPath
from conditions.regex import compile_regex
from conditions.selector import Selector
from conditions.values import equal, text_of
from reactor_core.config import Registry
from reactor_core.errors import InvalidInput
from reactor_core.event import Json

ValueTest: TypeAlias = Callable[[Json], bool | str]
"""True, False, or why the comparison cannot be made."""


class ValueUse(Enum):
    """Whether a condition with this operator must have a `value`."""

    REQUIRED = auto()
    FORBIDDEN = auto()
    OPTIONAL = auto()


@dataclass(frozen=True, slots=True)
class Comparison:
    """An operator that needs only the event."""

    words: str
    prepare: Callable[[Json], ValueTest]
    takes: ValueUse = ValueUse.REQUIRED
    check: Callable[[Json], None] | None = None
    """Refuses, at load, a `value` that could never work."""
    negated: bool = False
    """It holds when no selected value passes the test."""


class Observation(NamedTuple):
    """What an operator with a baseline concludes from one reading."""

    holds: bool
    baseline: Json
    """What to remember: the very object that was passed in, if that still serves."""
    before: Json = None
    reason: str = ""
    added: tuple[Json, ...] = ()


@dataclass(frozen=True, slots=True)
class BaselineOperator:
    """An operator that compares with earlier readings. At the first reading its baseline is None."""

    words: str
    observe: Callable[[Selector, CompiledPath | None, list[Json], Json], Observation]
    """Takes the condition's selector, its `by` path, the selected values and the baseline."""
    takes: ValueUse = ValueUse.FORBIDDEN


FIRST_READING = "the first reading is the baseline"
_DATE_OR_VERSION = re.compile(r"[0-9]+(?:[-/:][0-9]|\.[0-9]+\.[0-9]+$)")


def _equals(expected: Json) -> ValueTest:
    if isinstance(expected, str) and number_of(expected) is None:
        return partial(operator.eq, expected)
    return lambda actual: equal(actual, expected)


def _is_in(choices: list[Json]) -> ValueTest:
    words = frozenset(choice for choice in choices if isinstance(choice, str))
    others = [choice for choice in choices if not isinstance(choice, str)]
    numbers = frozenset(map(number_of, choices))

    def test(actual: Json) -> bool:
        if is_number(actual):
            return actual in numbers
        if isinstance(actual, str) and actual in words:
            return True
        return bool(others) and any(equal(actual, choice) for choice in others)

    return test


def _contains(expected: Json) -> ValueTest:
    text, is_expected = text_of(expected), _equals(expected)

    def test(actual: Json) -> bool | str:
        if isinstance(actual, list):
            return any(map(is_expected, actual))
        if isinstance(actual, (str, dict)):
            return text is not None and text in actual
        return "only text, a list or an object can contain something"

    return test


def _matches(pattern: Json) -> ValueTest:
    regex = compile_regex(text_of(pattern))
    return lambda actual: "it is not text" if (text := text_of(actual)) is None else regex.occurs_in(text)


def _ordering(words: str, holds: Callable[[Json, Json], bool]) -> Comparison:
    def prepare(expected: Json) -> ValueTest:
        bound = number_of(expected)

        def test(actual: Json) -> bool | str:
            if bound is None and isinstance(actual, str):
                return holds(actual, expected)
            number = number_of(actual)
            if number is None:
                if isinstance(expected, str) and isinstance(actual, str) and _DATE_OR_VERSION.match(actual):
                    return holds(actual, expected)  # such as "2027-01-02" against "2026"
                return why_not_a_number(actual)
            return "a number cannot be compared with text" if bound is None else holds(number, bound)

        return test

    return Comparison(words, prepare, check=_check_bound)


def _check_bound(value: Json) -> None:
    if not (is_number(value) or isinstance(value, str)):
        raise InvalidInput("only a number or text has an order; write one, such as 90")


def _check_choices(value: Json) -> None:
    if not isinstance(value, list):
        raise InvalidInput('"in" needs a list, such as [open, reopened]; for a part of text use "contains"')


def _check_pattern(value: Json) -> None:
    if (pattern := text_of(value)) is None:
        raise InvalidInput('"matches" needs a regular expression as text; put it in quotes')
    compile_regex(pattern)


EQ = Comparison("is", _equals)
NE = Comparison("is not", _equals, negated=True)
GT = _ordering("is above", operator.gt)
GTE = _ordering("is at least", operator.ge)
LT = _ordering("is below", operator.lt)
LTE = _ordering("is at most", operator.le)
IN = Comparison("is one of", _is_in, check=_check_choices)
CONTAINS = Comparison("contains", _contains)
MATCHES = Comparison("matches", _matches, check=_check_pattern)
EXISTS = Comparison("exists", lambda _: partial(operator.is_not, None), ValueUse.FORBIDDEN)

OPERATORS: Registry[Comparison | BaselineOperator | Callable[[Json, Json], object]] = Registry(
    "op",
    "reactor.operators",
    {
        **{
            name: f"conditions.operators.base:{name.upper()}"
            for name in ("eq", "ne", "gt", "gte", "lt", "lte", "in", "contains", "matches", "exists")
        },
        "changed": "conditions.operators.changed:CHANGED",
        "increased": "conditions.operators.trend:INCREASED",
        "decreased": "conditions.operators.trend:DECREASED",
        "added": "conditions.operators.added:ADDED",
    },
)

# What other tools call them. These are too far from the name for a search by likeness.
_SYNONYMS = {
    "eq": "= == === is equal equals equalto",
    "ne": "!= !== <> not neq isnot notequal notequals",
    "gt": "> above greater greaterthan morethan",
    "gte": ">= => ge atleast",
    "lt": "< below less lessthan",
    "lte": "<= =< le atmost",
    "in": "oneof anyof",
    "contains": "has includes",
    "matches": "~ =~ re regex regexp like startswith endswith",
    "exists": "present defined",
    "added": "new",
}
_OPPOSITES = {"notin": "in", "nin": "in", "notcontains": "contains", "notmatches": "matches"}
_OPPOSITES |= {"notexists": "exists", "missing": "exists", "unchanged": "changed", "notchanged": "changed"}


def operator_named(name: str) -> Comparison | BaselineOperator:
    try:
        found = OPERATORS[name]
    except InvalidInput:
        if name not in OPERATORS.names():
            _refuse_synonym(name)
        raise
    return found if isinstance(found, (Comparison, BaselineOperator)) else _from_function(name, found)


def _refuse_synonym(name: str) -> None:
    word = name.lower().replace("_", "").replace("-", "").replace(" ", "")
    if opposite := _OPPOSITES.get(word):
        raise InvalidInput(f'unknown op "{name}"; use "{opposite}" and put the condition under "not:"')
    for meant, others in _SYNONYMS.items():
        if word in others.split():
            raise InvalidInput(f'unknown op "{name}"; did you mean "{meant}"?')


def _from_function(name: str, function: Callable[[Json, Json], object]) -> Comparison:
    def test(expected: Json, actual: Json) -> bool | str:
        try:
            return bool(function(actual, expected))
        except Exception as error:  # a plugin's fault must not stop the other rules
            return f"{name} raised {error!r}"

    return Comparison(name, lambda expected: partial(test, expected), ValueUse.OPTIONAL)
