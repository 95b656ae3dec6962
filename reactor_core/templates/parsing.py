"""Reads a template once. Placeholders that only name a value, as most do, never need Jinja."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from reactor_core.errors import InvalidInput
from reactor_core.templates.values import (
    AUTHOR_VARIABLES,
    HOLE,
    MISSING,
    VARIABLES,
    ParsedTemplate,
    Piece,
    Scope,
    Value,
    ValueOrigin,
    member,
    missing,
)

TEMPLATE_CACHE_SIZE = 65536
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_STEP = re.compile(rf"""\.({_NAME})|\[(0|[1-9][0-9]{{0,8}})\]|\['([^'\\\n]*)'\]|\["([^"\\\n]*)"\]""")
_PLACEHOLDER = re.compile(rf"\{{\{{ *(?P<root>{_NAME})(?P<steps>(?:{_STEP.pattern})*) *\}}\}}")
# A comment opens with "{# ", since "${#name}" is the shell's.
_MARKUP = re.compile(r"\{(?:[{%]|# )")


def is_plain(text: str) -> bool:
    return _MARKUP.search(text) is None


@lru_cache(TEMPLATE_CACHE_SIZE)
def parse(text: str) -> ParsedTemplate:
    if HOLE in text:
        raise InvalidInput("a template cannot hold a NUL character; remove it")
    if (simple := _parse_simple(text)) is not None:
        return simple
    from reactor_core.templates.jinja import JinjaTemplate

    return JinjaTemplate(text)


@dataclass(frozen=True, slots=True)
class _Path:
    keys: tuple[str | int, ...]
    origin: ValueOrigin

    def value(self, scope: Scope) -> Value:
        data = scope
        for depth, key in enumerate(self.keys):
            if (found := member(data, key)) is MISSING:
                owner = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in self.keys[:depth])
                raise missing(data, key, owner[1:])
            data = found
        return Value(data, self.origin)


@dataclass(frozen=True, slots=True)
class _SimpleTemplate:
    parts: tuple[str | _Path, ...]

    @property
    def variables(self) -> frozenset[str]:
        return frozenset([str(part.keys[0]) for part in self.parts if isinstance(part, _Path)])

    @property
    def is_one_placeholder(self) -> bool:
        return len(self.parts) == 1 and isinstance(self.parts[0], _Path)

    def pieces(self, scope: Scope) -> list[Piece]:
        return [part if isinstance(part, str) else part.value(scope) for part in self.parts]

    def shapes(self) -> Sequence[Sequence[Piece]]:
        return [[part if isinstance(part, str) else Value(None, part.origin) for part in self.parts]]


def _parse_simple(text: str) -> _SimpleTemplate | None:
    """None for whatever Jinja must read, mistakes included: it words the errors."""
    parts: list[str | _Path] = []
    position = 0
    while markup := _MARKUP.search(text, position):
        placeholder = _PLACEHOLDER.match(text, markup.start())
        if placeholder is None or (path := _path(placeholder["root"], placeholder["steps"])) is None:
            return None
        parts += text[position : markup.start()], path
        position = placeholder.end()
    return _SimpleTemplate(tuple(filter(None, [*parts, text[position:]])))


@lru_cache(TEMPLATE_CACHE_SIZE)
def _path(root: str, steps: str) -> _Path | None:
    if root not in VARIABLES or (root == "env" and not steps):
        return None
    keys = [int(index) if index else name + a + b for name, index, a, b in _STEP.findall(steps)]
    return _Path((root, *keys), ValueOrigin.AUTHOR if root in AUTHOR_VARIABLES else ValueOrigin.EVENT)
