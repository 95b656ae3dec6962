"""A model that answers at once, from a script."""

import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from benchmarks.sink import Sink, open_sink

ToolCall = tuple[str, Mapping[str, object]]
Script = Callable[[str], Sequence[ToolCall]]
"""From the last message of the user to the calls to make, one in each reply."""


def completion(call: ToolCall | None, answer: str = "done") -> bytes:
    """A reply with that call of a tool, or else the final answer."""
    message: dict[str, object] = {"role": "assistant", "content": None if call else answer}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop", "message": message}
    usage = {"prompt_tokens": 500, "completion_tokens": 20, "total_tokens": 520}
    head = {"id": "1", "object": "chat.completion", "created": 1_800_000_000, "model": "instant"}
    return json.dumps({**head, "choices": [choice], "usage": usage}).encode()


@asynccontextmanager
async def open_model(script: Script, answer: str = "done") -> AsyncIterator[tuple[Sink, dict[str, str]]]:
    """Gives its server, and the variables that make a daemon use it."""

    def reply(request: bytes) -> bytes:
        messages = json.loads(request)["messages"]
        asked = max(number for number, message in enumerate(messages) if message["role"] == "user")
        calls = script(str(messages[asked]["content"]))
        made = sum(message["role"] == "tool" for message in messages[asked:])
        return completion(calls[made] if made < len(calls) else None, answer)

    async with open_sink(reply) as server:
        yield server, {"REACTOR_MODEL": "instant", "REACTOR_MODEL_URL": f"{server.url}/v1"}
