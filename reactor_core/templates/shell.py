"""Puts values into commands. In a script a value is only ever a reference to an environment variable."""

from collections.abc import Sequence
from dataclasses import dataclass

from reactor_core.errors import InvalidInput, Repairable
from reactor_core.templates.parsing import is_plain, parse
from reactor_core.templates.render import pieces_of, render_text
from reactor_core.templates.shell_syntax import VARIABLE_PREFIX, with_references
from reactor_core.templates.values import Scope, shape_of, text_of

# Linux takes 128 KiB in one argument or variable, and macOS 1 MiB in all.
_MAX_VALUE_SIZE = 128_000
_MAX_TOTAL_SIZE = 512_000
_USE_STDIN = "read it from the event, which arrives as JSON on stdin"


@dataclass(frozen=True, slots=True)
class ShellScript:
    """A script for `sh -c`, and the environment variables that hold its values."""

    text: str
    env: dict[str, str]


def render_shell(template: str, scope: Scope) -> ShellScript:
    if is_plain(template):
        return ShellScript(template, {})
    pieces = pieces_of(template, scope)
    try:
        text = with_references(shape_of(pieces))
    except InvalidInput as error:
        raise Repairable(str(error)) from None
    values = [text_of(piece.data) for piece in pieces if not isinstance(piece, str)]
    _require_passable([text, *values])
    return ShellScript(text, {f"{VARIABLE_PREFIX}{n}": value for n, value in enumerate(values, 1)})


def render_command(run: str | Sequence[str], scope: Scope) -> tuple[list[str], dict[str, str]]:
    """The argv, and the variables to add to its environment."""
    if isinstance(run, str):
        script = render_shell(run, scope)
        return ["sh", "-c", script.text], script.env
    argv = [render_text(argument, scope) for argument in run]
    _require_passable(argv)
    return argv, {}


def check_shell(template: str) -> str:
    if not is_plain(template):
        for shape in parse(template).shapes():
            with_references(shape_of(shape))
    return template


def _require_passable(values: list[str]) -> None:
    total = 0
    for value in values:
        if "\0" in value:
            raise Repairable(f"a value holds a NUL, which no command line can carry; {_USE_STDIN}")
        size = len(value.encode(errors="replace"))
        total += size
        if size > _MAX_VALUE_SIZE or total > _MAX_TOTAL_SIZE:
            raise Repairable(
                f"a value of {size} bytes is too large for a command line, which takes {_MAX_VALUE_SIZE} "
                f"in one value and {_MAX_TOTAL_SIZE} in all; {_USE_STDIN}"
            )
