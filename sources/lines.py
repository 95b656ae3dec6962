"""Cuts a stream of bytes into lines of bounded length, for `stream` and `tail`."""

from dataclasses import dataclass

from reactor_core.errors import InvalidInput
from reactor_core.event import Json, Reading
from reactor_core.parsing import json_text
from reactor_core.parsing.text import REPLACEMENT, Decoded
from reactor_core.services import Services
from sources.encoding import encoding_warning

MAX_LINE_LENGTH = 1024 * 1024
BATCH_SIZE = 250
"""The most readings that a source emits before it waits for the store."""


@dataclass(frozen=True, slots=True)
class CutLines:
    """The whole lines that were found in some bytes, and how many of the bytes they used."""

    lines: list[str | None]
    """None stands for a line that is too long."""
    used: int
    skipping: bool
    """The bytes end inside a line that is too long."""


def cut_lines(data: bytes | bytearray, skipping: bool, encoding: str = "utf-8") -> CutLines:
    """Up to `BATCH_SIZE` whole lines. What is not `used` is to be given again, with what follows it."""
    newline = "\n".encode(encoding)
    lines: list[str | None] = []
    used = searched = 0
    while len(lines) < BATCH_SIZE and (end := data.find(newline, searched)) >= 0:
        searched = end + 1
        if end % len(newline):  # halves of two UTF-16 characters
            continue
        if not skipping:
            lines.append(
                data[used:end].decode(encoding, "replace") if end - used <= MAX_LINE_LENGTH else None
            )
        used, skipping = end + len(newline), False
    if len(lines) < BATCH_SIZE and (skipping or len(data) - used > MAX_LINE_LENGTH):
        if not skipping:
            lines.append(None)
        used, skipping = len(data) - len(data) % len(newline), True
    return CutLines(lines, used, skipping)


def line_readings(
    lines: list[str | None],
    meta: dict[str, Json],
    services: Services,
    entity: str = "",
    *,
    encoding: str | None = None,
) -> list[Reading]:
    """One for each line that is not blank. `encoding` is the source's key."""
    readings = []
    for line in lines:
        if line is None:
            error = f"a line longer than {MAX_LINE_LENGTH:,} bytes was left out"
            readings.append(Reading(None, {**meta, "ok": False, "error": error}, entity))
        # A writer that keeps its place in a truncated file leaves NULs before it.
        elif text := line.lstrip("\0\ufeff").strip():
            own_meta = meta
            if REPLACEMENT in text and encoding is None:
                own_meta = meta | encoding_warning(Decoded(text, "utf-8", is_broken=True), None)
            readings.append(Reading(text_payload(text, services), own_meta, entity))
    return readings


def text_payload(text: str, services: Services) -> Json:
    """JSON that is nested past the limit stays text, since a line or an output is of use either way."""
    try:
        payload = json_text.payload_of(text, services.limits.json_depth)
    except InvalidInput:
        payload = text.strip()
    return services.environment.redact(payload)
