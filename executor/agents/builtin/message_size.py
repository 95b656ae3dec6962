"""Estimates and upper bounds of the tokens that messages take in a request."""

import json
from collections.abc import Iterable, Iterator

from pydantic_ai.messages import ModelMessage

from executor.agents.builtin.attachments import Attachments
from executor.agents.token_bounds import text_bound, token_estimate

_PART_OVERHEAD_BOUND = 64
_PART_OVERHEAD_ESTIMATE = 8


class SizeEstimator:
    """Estimates the tokens of messages and their files. It counts each text only once."""

    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        self._by_text: dict[str, int] = {}

    def of(self, messages: Iterable[ModelMessage]) -> int:
        total = 0
        for part in (part for message in messages for part in message.parts):
            total += _PART_OVERHEAD_ESTIMATE + (file.estimate if (file := self._attachments.of(part)) else 0)
            for text in _texts_of(part, ("content", "args", "tool_name")):
                if text not in self._by_text:
                    self._by_text[text] = token_estimate(text)
                total += self._by_text[text]
        return total

    def forget(self) -> None:
        """Call it when messages were dropped, so that their texts are not kept."""
        self._by_text.clear()


def size_bound(messages: Iterable[ModelMessage]) -> int:
    """The most tokens that these messages can add to a request."""
    # An encrypted thought travels as its signature.
    fields = ("content", "args", "signature", "provider_details", "tool_name", "tool_call_id")
    parts: list[object] = []
    for message in messages:
        parts += message.parts
        if "reasoning_details" in (getattr(message, "provider_details", None) or ()):
            parts.append(message)
    return sum(_PART_OVERHEAD_BOUND + sum(map(text_bound, _texts_of(part, fields))) for part in parts)


def _texts_of(part: object, fields: Iterable[str]) -> Iterator[str]:
    for field in fields:
        if value := getattr(part, field, None):
            yield value if isinstance(value, str) else json.dumps(value, default=str)
