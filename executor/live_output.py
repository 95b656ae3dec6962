"""What a command that still runs has printed so far, made fit to show."""

import codecs
from dataclasses import dataclass

from executor.excerpt import MARGIN, without_terminal_codes
from reactor_core.redaction import REDACTED, Redactor

_MAX_LENGTH = 8000
_WINDOW = 4 * (_MAX_LENGTH + MARGIN)  # A character has up to four bytes.


@dataclass(frozen=True, slots=True)
class OutputTail:
    """The end of a stream. It begins in the line with the number `first_line`, counted from 1."""

    text: str
    first_line: int
    cut: bool


def tail_of(output: bytes | bytearray, secrets: Redactor) -> OutputTail:
    """It has no secret, and no part of one that a cut has split or whose rest is not yet printed."""
    start = max(len(output) - _WINDOW, 0)
    # Unlike `decode`, this holds back half a character, which could hide the start of a secret.
    decoded = codecs.getincrementaldecoder("utf-8")("replace").decode(output[start:])
    pieces = secrets.split(secrets.without_unfinished(without_terminal_codes(decoded)))
    # A secret's line breaks stay, so that the lines keep their numbers.
    pieces[1::2] = [REDACTED + "\n" * secret.count("\n") for secret in pieces[1::2]]
    text = "".join(pieces)
    dropped = max(len(text) - _MAX_LENGTH, MARGIN if start else 0)
    if dropped:
        dropped = text.find("\n", dropped, -1) + 1 or dropped
    first_line = 1 + output.count(b"\n", 0, start) + text.count("\n", 0, dropped)
    # A progress bar draws its line again and again.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text[dropped:].split("\n"))
    return OutputTail("\n".join(lines), first_line, cut=bool(dropped))
