"""Reads RFC 9535 into jsonpath-ng's nodes. Its own parser refuses or misreads a third of the standard."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeAlias

from jsonpath_ng import (
    Child,
    DatumInContext,
    Descendants,
    Fields,
    Index,
    JSONPath,
    Root,
    Slice,
    This,
    Wildcard,
)

from conditions.numbers import number_of
from conditions.paths.filters import COMPARISONS, FUNCTIONS, TermType
from conditions.paths.plain import EVERY, MISSING, NAME, QUOTED, Step, getter, name_step, unquote
from conditions.regex import compile_regex
from reactor_core.errors import InvalidInput, TooLarge, did_you_mean
from reactor_core.event import Json

_MAX_STEPS = 32
_MAX_NESTING = 8
_BLANKS = re.compile(r"[ \t\r\n]*")
_INTEGER = r"-?[0-9]{1,18}"
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_CONSTANTS = {"true": True, "false": False, "null": None}

RequiredValue: TypeAlias = tuple[tuple[Step, ...], Json]
"""Plain steps, and a value that they must select."""


class _Term(NamedTuple):
    """A piece of a filter, as a function of the item under test."""

    kind: TermType
    of: Callable[[DatumInContext], Json]
    single: Callable[[DatumInContext], Json] | None = None
    """For a path that can select only one value: that value, or MISSING."""
    steps: tuple[Step, ...] | None = None
    """For such a path from `@`."""
    constant: Json = MISSING
    need: RequiredValue | None = None


class _Segment(NamedTuple):
    """A parsed selector, with the plain step that selects the same values or more."""

    node: JSONPath
    step: Step | None = None
    need: RequiredValue | None = None


class _Union(JSONPath):
    """Selects what each of several selectors does, in their order."""

    def __init__(self, nodes: list[JSONPath]) -> None:
        self._nodes = nodes

    def find(self, data: Json) -> list[DatumInContext]:
        return [found for node in self._nodes for found in node.find(data)]


class _StarKey(JSONPath):
    """Selects the key that is spelt "*". `Fields("*")` would select every key."""

    def find(self, data: Json) -> list[DatumInContext]:
        owner = DatumInContext.wrap(data)
        if isinstance(owner.value, dict) and "*" in owner.value:
            return [DatumInContext(owner.value["*"], context=owner)]
        return []


class _Filter(JSONPath):
    def __init__(self, test: Callable[[DatumInContext], bool]) -> None:
        self._test = test

    def find(self, data: Json) -> list[DatumInContext]:
        return list(filter(self._test, Wildcard().find(data)))


class StandardParser:
    """A recursive-descent parser for one path. After `parse`, `needs` holds a hint for the rule index."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 1
        self._depth = 0
        self.needs: RequiredValue | None = None

    def parse(self) -> JSONPath:
        query, segments = self._segments(Root())
        if self._position < len(self._text):
            self._fail("expected . or [", "write an unusual name like $['first name']")
        steps: list[Step] = []
        for segment in segments:
            if segment.step is None:
                break
            steps.append(segment.step)
            if segment.need:
                self.needs = ((*steps, *segment.need[0]), segment.need[1])
                break
        return query

    def _segments(self, query: JSONPath) -> tuple[JSONPath, list[_Segment]]:
        segments: list[_Segment] = []
        while mark := self._take(r"\.\.|\.?\[|\."):
            if mark == "..":
                inner = self._brackets() if self._take(r"\[") else self._after_dot()
                query, segment = Descendants(query, inner.node), _Segment(inner.node)
            else:
                segment = self._after_dot() if mark == "." else self._brackets()
                query = Child(query, segment.node)
            segments.append(segment)
            if len(segments) > _MAX_STEPS:
                raise TooLarge(f"a path with filters, slices or .. may have up to {_MAX_STEPS} steps")
        return query, segments

    def _after_dot(self) -> _Segment:
        if name := self._take(NAME):
            step = name_step(name)
            node = _named(name)
            return _Segment(node if type(step) is str else _Union([node, Index(int(name))]), step)
        return self._name_or_star() or self._fail("expected a name", "write it like $.status")

    def _name_or_star(self) -> _Segment | None:
        if quoted := self._take(QUOTED):
            return _Segment(_named(name := unquote(quoted)), name)
        return _Segment(Wildcard(), EVERY) if self._take(r"\*") else None

    def _brackets(self) -> _Segment:
        segments = [self._selector()]
        while self._take(","):
            segments.append(self._selector())
        self._close("]")
        return segments[0] if len(segments) == 1 else _Segment(_Union([segment.node for segment in segments]))

    def _selector(self) -> _Segment:
        if segment := self._name_or_star():
            return segment
        if self._take(r"\?"):
            term = self._or_expression()
            return _Segment(_Filter(self._convert(TermType.LOGICAL, term)), EVERY, term.need)
        start = self._integer()
        if self._take(":"):
            end = self._integer()
            stride = self._integer() if self._take(":") else None
            return _Segment(Slice(start, end, 1 if stride is None else stride))
        if start is None:
            self._fail("expected a quoted name, a number, * or ?", "write it like $['name'] or $[0]")
        return _Segment(Index(start), start)

    def _integer(self) -> int | None:
        return int(digits) if (digits := self._take(_INTEGER)) else None

    def _or_expression(self) -> _Term:
        with self._nested():
            terms = self._separated(self._and_expression, r"\|\|")
        if len(terms) == 1:
            return terms[0]
        tests = [self._convert(TermType.LOGICAL, term) for term in terms]
        return _Term(TermType.LOGICAL, lambda item: any(test(item) for test in tests))

    def _and_expression(self) -> _Term:
        terms = self._separated(self._negation, "&&?")
        if len(terms) == 1:
            return terms[0]
        tests = [self._convert(TermType.LOGICAL, term) for term in terms]
        need = next((term.need for term in terms if term.need), None)
        return _Term(TermType.LOGICAL, lambda item: all(test(item) for test in tests), need=need)

    def _separated(self, read: Callable[[], _Term], between: str) -> list[_Term]:
        terms = [read()]
        while self._take(between):
            terms.append(read())
        return terms

    def _negation(self) -> _Term:
        if not self._take("!"):
            return self._comparison()
        test = self._convert(TermType.LOGICAL, self._operand())
        return _Term(TermType.LOGICAL, lambda item: not test(item))

    def _comparison(self) -> _Term:
        left = self._operand()
        if not (sign := self._take("=~|[=!<>]=|[=<>]")):
            return left
        right, compare = self._operand(), COMPARISONS[sign]
        one, other = self._convert(TermType.VALUE, left), self._convert(TermType.VALUE, right)
        if sign == "=~":
            _check_pattern(right)
        need = None
        if sign == "==" and left.steps is not None and right.constant is not MISSING:
            need = (left.steps, right.constant)
        return _Term(TermType.LOGICAL, lambda item: compare(one(item), other(item)), need=need)

    def _operand(self) -> _Term:
        if self._take(r"\("):
            term = self._or_expression()
            self._close(")")
            return _Term(TermType.LOGICAL, self._convert(TermType.LOGICAL, term), need=term.need)
        if origin := self._take("[@$]"):
            return self._inner_path(origin)
        if quoted := self._take(QUOTED):
            return _constant(unquote(quoted))
        if numeral := self._take(_NUMBER):
            number = number_of(numeral)
            return (
                self._fail("the number is too large", "shorten it") if number is None else _constant(number)
            )
        word = self._take(r"\w+")
        if word and self._take(r"\("):
            return self._call(word)
        if word not in _CONSTANTS:
            self._fail("expected a path or a value", "write it like [?@.state == 'open']", back=len(word))
        return _constant(_CONSTANTS[word])

    def _inner_path(self, origin: str) -> _Term:
        start = This() if origin == "@" else Root()
        query, segments = self._segments(start)
        steps = tuple(segment.step for segment in segments if isinstance(segment.step, (str, int)))
        term = _Term(TermType.NODES, lambda item: [found.value for found in query.find(item)])
        if len(steps) < len(segments):
            return term
        get = getter(steps)
        if origin == "@":
            return term._replace(single=lambda item: get(item.value), steps=steps)
        return term._replace(single=lambda item: get(start.find(item)[0].value))

    def _call(self, name: str) -> _Term:
        if (function := FUNCTIONS.get(name)) is None:
            raise InvalidInput(f'unknown function "{name}" in "{self._text}"{did_you_mean(name, FUNCTIONS)}')
        terms = self._separated(self._or_expression, ",")
        self._close(")")
        if len(terms) != len(function.takes):
            wanted = " and ".join(kind.value for kind in function.takes)
            self._fail(f"{name}() has the wrong number of arguments", f"give it {wanted}")
        arguments = list(map(self._convert, function.takes, terms))
        if function.gives is TermType.LOGICAL:
            _check_pattern(terms[1])
        return _Term(function.gives, lambda item: function.call(*[argument(item) for argument in arguments]))

    def _convert(self, kind: TermType, term: _Term) -> Callable[[DatumInContext], Json]:
        if term.kind is kind:
            return term.of
        if kind is TermType.VALUE and term.single:
            return term.single
        if kind is TermType.LOGICAL and term.kind is TermType.NODES:
            return lambda item: bool(term.of(item))
        found = (
            "a path that may select several"
            if (term.kind, kind) == (TermType.NODES, TermType.VALUE)
            else None
        )
        return self._fail(
            f"expected {kind.value}, not {found or term.kind.value}",
            "write it like [?@.size > 3] or [?@.labels[?@.name == 'bug']]",
        )

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise TooLarge(f"filters and brackets in a path may be nested up to {_MAX_NESTING} deep")
        yield
        self._depth -= 1

    def _take(self, pattern: str) -> str:
        """The next token if it has this form, else nothing."""
        blanks = _BLANKS.match(self._text, self._position)
        if not (token := re.compile(pattern).match(self._text, blanks.end() if blanks else self._position)):
            return ""
        self._position = token.end()
        return token[0]

    def _close(self, bracket: str) -> None:
        if not self._take(re.escape(bracket)):
            self._fail(f"expected {bracket}", "join tests with && or ||, and close every bracket")

    def _fail(self, cause: str, fix: str, back: int = 0) -> NoReturn:
        rest = self._text[self._position - back :].strip()
        place = f'at "{rest[:20]}"' if rest else "at its end"
        raise InvalidInput(f'"{self._text}" is not a JSONPath: {cause} {place}; {fix}')


def _named(name: str) -> JSONPath:
    return _StarKey() if name == "*" else Fields(name)


def _constant(value: Json) -> _Term:
    return _Term(TermType.VALUE, lambda _: value, constant=value)


def _check_pattern(term: _Term) -> None:
    if isinstance(term.constant, str):
        compile_regex(term.constant)
