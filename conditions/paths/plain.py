"""Paths made only of names, positions and `*`. Most are, and these need no library."""

import re
from collections.abc import Callable, Iterable
from types import EllipsisType
from typing import Final, TypeAlias

from reactor_core.event import Json

MISSING: Final = object()
EVERY: Final = ...
Step: TypeAlias = str | int | EllipsisType

BLANK = " \t\r\n"
NAME = r"""[^ \t\r\n.\[\]'"`*(){},|&=!<>?\\]+"""
QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_STEP = re.compile(rf"\.({NAME})|\.(\*|{QUOTED})|\.?\[ *(\*|{QUOTED}|-?[0-9]{{1,18}}) *\]")
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|[bfnrt/\\'"])""")
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Digits(str):
    """The `0` of `$.items.0`: a key of an object, and a position in a list."""


def name_step(name: str) -> str:
    return Digits(name) if name.isascii() and name.isdigit() and len(name) < 19 else name


def unquote(quoted: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if code[0] == "u" else _CONTROLS.get(code, code)

    # The trip through UTF-16 joins escaped surrogate pairs.
    text = _ESCAPE.sub(unescape, quoted[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def read_steps(text: str) -> tuple[tuple[Step, ...], str]:
    """The plain steps after a path's `$`, and the rest of its text."""
    steps: list[Step] = []
    position = 1
    while match := _STEP.match(text, position):
        position = match.end()
        name, word = match[1], match[2] or match[3]
        if name:
            steps.append(name_step(name))
        elif word == "*":
            steps.append(EVERY)
        else:
            steps.append(unquote(word) if word[0] in "'\"" else int(word))
    return tuple(steps), text[position:]


def write_steps(steps: Iterable[Step]) -> str:
    return "$" + "".join(map(_write_step, steps))


def _write_step(step: Step) -> str:
    if not isinstance(step, str):
        return "[*]" if step is EVERY else f"[{step}]"
    if isinstance(step, Digits) or (re.fullmatch(NAME, step) and not step.isdigit()):
        return f".{step}"
    return "['" + step.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "']"


def children(data: Json, step: Step) -> Iterable[Json]:
    if isinstance(data, dict):
        if step is EVERY:
            return [data[name] for name in sorted(data)]  # the order of keys must not look like a change
        return (data[step],) if step in data else ()
    if isinstance(data, list):
        if step is EVERY:
            return data
        if isinstance(step, (int, Digits)) and -len(data) <= int(step) < len(data):
            return (data[int(step)],)
    return ()


def walk(steps: Iterable[Step], data: Json) -> list[Json]:
    values = [data]
    for step in steps:
        values = [child for value in values for child in children(value, step)]
    return values


def getter(steps: tuple[Step, ...]) -> Callable[[Json], Json]:
    """For steps without `*`: a function that gives the one value, or MISSING."""
    if any(type(step) is not str for step in steps):
        return lambda data: values[0] if (values := walk(steps, data)) else MISSING

    def get(data: Json) -> Json:
        for name in steps:
            if not isinstance(data, dict):
                return MISSING
            data = data.get(name, MISSING)
        return data

    return get
