"""Paths with filters, slices, unions or `..`, which jsonpath-ng evaluates."""

import re

from jsonpath_ng import JSONPath

from conditions.paths.compiled import CompiledPath, plain_path
from conditions.paths.plain import QUOTED, Step
from conditions.paths.standard import StandardParser
from reactor_core.errors import InvalidInput
from reactor_core.event import Json

_EXTENSION = re.compile(r"`| [-+*/] ")
_PRODUCT = re.compile(r"(?<![.\[])\*| / ")


def parse_query(text: str, steps: tuple[Step, ...]) -> CompiledPath:
    if _EXTENSION.search(re.sub(QUOTED, "''", text)) and not _is_standard(text):
        return _extended(text)
    parser = StandardParser(text)
    query = parser.parse()
    needs = parser.needs and (plain_path(parser.needs[0]), parser.needs[1])
    return CompiledPath(text, steps, lambda data: _values(query, data), plain=False, needs=needs)


def _is_standard(text: str) -> bool:
    try:
        StandardParser(text).parse()
    except InvalidInput:
        return False
    return True


def _values(query: JSONPath, data: Json) -> list[Json]:
    return [found.value for found in query.find(data)]


def _extended(text: str) -> CompiledPath:
    """jsonpath-ng's own additions: sums, and operators such as `len`."""
    from jsonpath_ng.ext.parser import parse

    # It cannot parse a division, and its * repeats text as many times as an event asks.
    if _PRODUCT.search(re.sub(QUOTED, "''", text)):
        raise InvalidInput(
            f'"{text}": a path can add and subtract, but not multiply or divide; scale "value"'
        )
    # Its lexer misreads escapes, and its patterns run on Python's re, which an event's text can stall.
    if any(mark in text for mark in ("\\", "=~", "`sub(")):
        raise InvalidInput(
            f'"{text}" joins arithmetic or a `named` operator with a backslash or a pattern; '
            'move the pattern to "extract" or to "op: matches"'
        )
    try:
        query = parse(text)
    except Exception as error:  # its operators raise their own types
        raise InvalidInput(f'"{text}" is not a JSONPath ({error}); write one like $.items.`len`') from None

    def select(data: Json) -> list[Json]:
        try:
            return _values(query, data)
        except Exception:  # data that it cannot sort, divide by or find a parent of
            return []

    return CompiledPath(text, (), select, plain=False)
