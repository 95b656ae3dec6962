"""Prints for all commands. It escapes control characters, so an event's text cannot control the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from reactor.words import safe
from reactor_core.parsing.json_text import dump

_BEYOND_ASCII = re.compile("[^\x00-\x7e]+")


class ExitCode(IntEnum):
    """The exit codes of the `reactor` command. Typer itself exits with 2 for a wrong use."""

    OK = 0
    FAILED = 1
    NO_DAEMON = 3
    BLOCKED = 4
    CANCELLED = 5
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Tone(IntEnum):
    """A colour or weight of text. The values are ANSI codes."""

    PLAIN = 0
    STRONG = 1
    FAINT = 2
    BAD = 31
    GOOD = 32
    WARNING = 33
    ACCENT = 36


@dataclass(frozen=True, slots=True)
class Span:
    """A piece of text with its tone."""

    text: str
    tone: Tone = Tone.PLAIN


Part = str | Span
MARKS = {True: Span("✓", Tone.GOOD), False: Span("✗", Tone.BAD), None: Span("·", Tone.FAINT)}
QUOTE_BAR = Span("    │ ", Tone.FAINT)


def say(*parts: Part, err: bool = False) -> None:
    """Prints one line."""
    say_lines([parts], err=err)


def say_lines(lines: Iterable[Sequence[Part]], *, err: bool = False) -> None:
    coloured = columns(err) is not None and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"
    _write("".join("".join(_render(part, coloured) for part in line) + "\n" for line in lines), err)


def say_block(text: str, margin: Part = "  ", *, err: bool = False) -> None:
    """Prints text of many lines. The margin keeps a line of it from passing for one of Reactor's own."""
    say_lines(((margin, line) for line in lines_of(text)), err=err)


def show_document(text: str) -> None:
    """Prints YAML that must load again, so a pipe gets it as it is."""
    if columns():
        say_block(text, "")
    else:
        _write(text, err=False)


def show_bytes(data: bytes) -> None:
    """Writes bytes without escaping them, so it is only for a pipe or a file."""
    _write(data, err=False)


def discard_output() -> None:
    """Sends standard output to /dev/null after a failed write, so that Python's last flush cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").expandtabs(4).rstrip("\n").split("\n")


def hint(text: str) -> None:
    """Advice goes to standard error, so that a pipe gets only the answer."""
    say(Span(text, Tone.FAINT), err=True)


def warn(text: str) -> None:
    first, *rest = lines_of(text)
    say_lines([(Span("! ", Tone.WARNING), first), *(("  ", line) for line in rest)], err=True)


def show_json(value: object, *, err: bool = False) -> None:
    text = dump(value).decode()
    if columns(err):
        text = json.dumps(json.loads(text), ensure_ascii=False, indent=2)
    _write(_BEYOND_ASCII.sub(_json_safe, text) + "\n", err)


def show_answer(answer: object, words: str, as_json: bool) -> None:
    if as_json:
        show_json(answer)
    else:
        say(words)


def columns(err: bool = False) -> int | None:
    """The terminal's width, or None for a pipe or a file."""
    stream = sys.stderr if err else sys.stdout
    return (os.get_terminal_size(stream.fileno()).columns or 80) if stream and stream.isatty() else None


def _json_safe(found: re.Match[str]) -> str:
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]


def _render(part: Part, coloured: bool) -> str:
    if isinstance(part, str):
        return safe(part)
    return f"\x1b[{part.tone}m{safe(part.text)}\x1b[0m" if coloured and part.tone else safe(part.text)


def _write(text: str | bytes, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    if stream:  # None if the program was started with it closed
        stream.buffer.write(text.encode() if isinstance(text, str) else text)
        stream.buffer.flush()
