"""Logs on standard error: readable lines on a terminal, JSON anywhere else.

A traceback is logged as text, under `exception`. Given the error itself, the default renderer of a program
that embeds Reactor would print local variables, and secrets with them.

The renderers are not structlog's: those are slower, and its console renderer prints control characters.
"""

import asyncio
import atexit
import json
import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import structlog
from structlog.typing import EventDict

from reactor_core.clock import rfc3339
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31}


class _BufferedStderr:
    """The lines of one turn of the event loop leave in one write."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        atexit.register(self._flush)

    def write(self, line: bytes) -> None:
        self._lines.append(line)
        if len(self._lines) == 1:
            try:
                asyncio.get_running_loop().call_soon(self._flush)
            except RuntimeError:
                self._flush()

    debug = info = warning = error = critical = write

    def _flush(self) -> None:
        # A full disk or a closed pipe must not fail the daemon.
        with suppress(OSError, ValueError, IndexError):
            while self._lines:
                sys.stderr.buffer.write(b"".join([self._lines.popleft() for _ in range(len(self._lines))]))
                sys.stderr.buffer.flush()


class _LibraryLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        details = {"library": record.name, "message": record.getMessage()}
        if record.exc_info:
            details["exception"] = logging.Formatter().formatException(record.exc_info)
        structlog.get_logger().warning("library.message", **details)


def configure_logs(level: str, redact: Callable[[Json], Json] = lambda value: value) -> None:
    output = _BufferedStderr()

    def readable(logger: object, method: str, entry: EventDict) -> bytes:
        return _readable(method, redact(entry))

    def as_json(logger: object, method: str, entry: EventDict) -> bytes:
        line = _as_json(method, entry)
        # A line without escapes holds each text as it is, so one search of it shows that it has no secret.
        if "\\" not in (text := line.decode()) and redact(text) is text:
            return line
        return _as_json(method, redact(entry))

    structlog.configure(
        processors=[readable if sys.stderr.isatty() else as_json],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogHandler()], force=True)


def _as_json(level: str, entry: EventDict) -> bytes:
    return dump({"time": rfc3339(time.time()), "level": level, **entry}) + b"\n"


def _readable(level: str, entry: EventDict) -> bytes:
    name, traceback = entry.pop("event"), entry.pop("exception", "")
    details = " ".join(f"\x1b[2m{key}=\x1b[0m{_format_value(value)}" for key, value in entry.items())
    line = f"\x1b[2m{time.strftime('%X')}\x1b[0m \x1b[{_COLOURS.get(level, 31)}m{name:<22}\x1b[0m {details}"
    return "\n".join([line, *map(_printable, traceback.splitlines()), ""]).encode(errors="replace")


def _format_value(value: object) -> str:
    text = str(value)
    return _printable(json.dumps(text, ensure_ascii=False) if " " in text or not text else text)


def _printable(text: str) -> str:
    """Event text must not move the cursor or forge a line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
