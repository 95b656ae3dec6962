"""Parses a streamed Anthropic Messages reply while the gateway forwards it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reactor_core.errors import InvalidInput
from reactor_core.parsing.json_text import parse

_EVENT_END = re.compile(rb"\n\r?\n")
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """The tokens that the server reported for one reply."""

    input_tokens: int
    """Cached tokens included, which the protocol counts apart."""
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int


class ReplyStream:
    """Collects a reply's text, tool names and token counts from its server-sent events."""

    def __init__(self) -> None:
        self.started = False
        """At least one event of the protocol has come."""
        self.ended = False
        """The server has finished its message, or has said that it failed."""
        self.complete = False
        self.text: list[str] = []
        self.tools: list[str] = []
        self._counts: dict[str, int] = {}
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The events that the chunk completes. Half an event waits, so that an error can follow cleanly."""
        searched = max(0, len(self._pending) - 2)
        self._pending += chunk
        end = max((found.end() for found in _EVENT_END.finditer(self._pending, searched)), default=0)
        events = bytes(self._pending[:end])
        del self._pending[:end]
        for line in events.splitlines():
            if line.startswith(b"data:"):
                with suppress(InvalidInput):
                    self._handle_event(parse(line.removeprefix(b"data:")))
        return events

    @property
    def counts(self) -> TokenCounts | None:
        """None unless the reply is complete and reported both its input and its output."""
        fresh, read, written = (self._counts.get(name, 0) for name in _INPUT_COUNTS)
        total, output = fresh + read + written, self._counts.get("output_tokens", 0)
        min_output = 1 if self.text or self.tools else 0
        if not self.complete or total < 1 or output < min_output:
            return None
        return TokenCounts(total, read, written, output)

    def _handle_event(self, event: Any) -> None:
        self.started |= isinstance(event, dict) and "type" in event
        match event:
            case {"type": "message_start", "message": {"usage": dict(usage)}}:
                self._count(usage, *_INPUT_COUNTS)  # its output count is only a placeholder
            case {"type": "message_delta", "usage": dict(usage)}:
                self._count(usage, *_INPUT_COUNTS, "output_tokens")
            case {"type": "content_block_start", "content_block": {"type": "tool_use", "name": str(name)}}:
                self.tools.append(name)
            case {"type": "content_block_delta", "delta": {"text": str(text)}}:
                self.text.append(text)
            case {"type": "message_stop"}:
                self.ended = self.complete = True
            case {"type": "error"}:
                self.ended = True

    def _count(self, usage: dict[str, Any], *names: str) -> None:
        """TokenCounts are running totals, and a later event may repeat one or leave it out."""
        for name in names:
            if type(count := usage.get(name)) is int and count >= 0:
                self._counts[name] = count or self._counts.get(name, 0)
