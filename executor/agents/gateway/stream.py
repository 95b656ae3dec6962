"""Reads a model's reply, streamed or whole, while the gateway forwards it."""

import re
from contextlib import suppress

from executor.agents.gateway.apis.base import ModelApi, ReplyFacts, TokenCounts, objects
from reactor_core.errors import InvalidInput
from reactor_core.parsing.json_text import parse

_EVENT_END = re.compile(rb"\n\r?\n")


class ReplyReader:
    """Collects a reply's text, tool names and token counts."""

    def __init__(self, api: ModelApi) -> None:
        self.facts = ReplyFacts()
        self._api = api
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
                self.read(line.removeprefix(b"data:"))
        return events

    def read(self, data: bytes) -> None:
        """Takes in the data of one event, or the body of a reply that is not streamed."""
        if data.strip() == b"[DONE]":
            self.end()
            return
        with suppress(InvalidInput):
            value = parse(data)
            for event in objects(value if isinstance(value, list) else [value]):
                self._api.read(event, self.facts)

    def end(self) -> None:
        """Call it when the server has sent all. Not every protocol has a last event."""
        self.facts.complete |= self.facts.finished

    @property
    def counts(self) -> TokenCounts | None:
        """None unless the reply is complete and reported both its input and its output."""
        facts = self.facts
        counts = self._api.counts(facts.usage)
        min_output = 1 if facts.text or facts.tools else 0
        usable = facts.complete and counts.input_tokens >= 1 and counts.output_tokens >= min_output
        return counts if usable else None
