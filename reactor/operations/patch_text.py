"""Turns a patch into text for a JSON reply. It works in pieces, so that other threads can run meanwhile."""

from base64 import b64encode
from io import BytesIO
from itertools import groupby
from typing import Literal

from reactor_core.environment import Environment

Encoding = Literal["utf-8", "base64"]
_BASE64_PIECE = 3 << 18


def exact_text(patch: bytes) -> tuple[str, Encoding]:
    try:
        return patch.decode(), "utf-8"
    except UnicodeDecodeError:
        pieces = (patch[start : start + _BASE64_PIECE] for start in range(0, len(patch), _BASE64_PIECE))
        return "".join(b64encode(piece).decode() for piece in pieces), "base64"


def readable_text(patch: bytes, environment: Environment) -> str:
    """With secrets masked. To find a secret of several lines, it ignores each line's `+`, `-` or space."""
    blocks = []
    lines = (line.decode(errors="backslashreplace") for line in BytesIO(patch))
    for first, group in groupby(lines, key=lambda line: line[0]):
        mark = first if first in "+- " else ""
        text = environment.redact("".join(line[len(mark) :] for line in group))
        blocks += [f"{mark}{line}\n" for line in text.removesuffix("\n").split("\n")]
    return "".join(blocks)
