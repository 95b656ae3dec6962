"""A conversation's messages: redacted as they enter, and stored as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from executor.agents.token_bounds import text_bound
from executor.excerpt import excerpt
from reactor_core.environment import Environment
from reactor_core.event import Json

MAX_HISTORY_BYTES = 60_000
"""The most bytes of earlier turns that a session carries into the next."""

_MAX_CONDENSED_LENGTH = 2000
_PART_OVERHEAD_TOKENS = 64
_DROPPED_RESULT = "[removed to make room; call the tool again if you need it]"


class Transcript:
    """A session's earlier turns, then the current one. A turn is all the messages of one run."""

    def __init__(self, environment: Environment, history: Json, parked_turn: Json) -> None:
        self._environment = environment
        self._earlier = [self._load(turn) for turn in cast("list[Json]", history or [])]
        self.turn = self._load(parked_turn or [])

    @property
    def messages(self) -> list[ModelMessage]:
        return [message for turn in (*self._earlier, self.turn) for message in turn]

    def add(self, message: ModelMessage) -> None:
        self.turn.append(self._redacted(message))

    def dump_turn(self) -> Json:
        return _dump(self.turn)

    def dump_history(self) -> Json:
        """The history to store. It has only whole turns, so that every tool call keeps its result.

        If it is too large, the oldest turns are condensed. If that is not enough, they are dropped.
        """
        turns = [*self._earlier, self.turn]
        size = sum(map(size_bound, turns))
        for index, turn in enumerate(turns):
            if size > MAX_HISTORY_BYTES:
                turns[index] = self._condensed(turn)
                size -= size_bound(turn) - size_bound(turns[index])
        while size > MAX_HISTORY_BYTES:
            size -= size_bound(turns.pop(0))
        return [_dump(turn) for turn in turns]

    def drop_old_results(self) -> bool:
        """Empties the older half of the tool results. False if there are none left to empty."""
        results = [
            part
            for message in self.messages[:-1]
            for part in message.parts
            if isinstance(part, ToolReturnPart) and len(str(part.content)) > len(_DROPPED_RESULT)
        ]
        for part in results[: (len(results) + 1) // 2]:
            part.content = _DROPPED_RESULT
        return bool(results)

    def _condensed(self, turn: Sequence[ModelMessage]) -> list[ModelMessage]:
        last_reply = next(message for message in reversed(turn) if isinstance(message, ModelResponse))
        prompt, answer = (
            excerpt(text, self._environment, _MAX_CONDENSED_LENGTH)
            for text in (
                str(getattr(turn[0].parts[0], "content", "")),
                last_reply.text or "Nothing to report.",
            )
        )
        return [ModelRequest.user_text_prompt(prompt), ModelResponse([TextPart(answer)])]

    def _load(self, turn: Json) -> list[ModelMessage]:
        return [self._redacted(message) for message in ModelMessagesTypeAdapter.validate_python(turn)]

    def _redacted(self, message: ModelMessage) -> ModelMessage:
        parts = []
        for part in cast("Sequence[Any]", message.parts):
            field = "args" if isinstance(part, ToolCallPart) else "content"
            value = getattr(part, field, None)
            clean = self._environment.redact(value)
            parts.append(part if clean is value else replace(part, **{field: clean}))
        return cast("ModelMessage", replace(cast("Any", message), parts=parts))


def size_bound(messages: Iterable[ModelMessage]) -> int:
    """The most tokens that these messages can add to a request."""
    size = 0
    for message in messages:
        for part in message.parts:
            size += _PART_OVERHEAD_TOKENS
            # An encrypted thought travels as its signature.
            for field in ("content", "args", "signature", "tool_name", "tool_call_id"):
                if value := getattr(part, field, None):
                    size += text_bound(value if isinstance(value, str) else json.dumps(value, default=str))
    return size


def _dump(messages: list[ModelMessage]) -> Json:
    return cast("Json", ModelMessagesTypeAdapter.dump_python(messages, mode="json"))
