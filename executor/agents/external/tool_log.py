"""Turns an agent's reports of its tool calls into trace steps."""

import time

from executor.agents.base import Task
from executor.agents.tool_call import ToolCall

_SUBJECTS = ("command", "file_path", "path", "pattern", "url", "description")


class ToolLog:
    """On leaving it, the calls that never finished are traced as interrupted."""

    def __init__(self, task: Task) -> None:
        self._host = task.host
        self._environment = task.services.environment
        self._open: dict[str, ToolCall] = {}

    def __enter__(self) -> "ToolLog":
        return self

    def __exit__(self, *_: object) -> None:
        for call_id, call in list(self._open.items()):
            call.output = "interrupted"
            self.finish(call_id, ok=False)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._open

    def call(self, call_id: str) -> ToolCall:
        """The record to fill in, begun now if the id is new."""
        return self._open.setdefault(call_id, ToolCall(time.time()))

    def finish(self, call_id: str, *, ok: bool) -> None:
        call = self._open.pop(call_id)
        self._host.step(call.step(_subject(call), self._environment, ok=ok))


def _subject(call: ToolCall) -> str:
    named = call.arguments if isinstance(call.arguments, dict) else {}
    subject = next((str(named[key]) for key in _SUBJECTS if key in named), "")
    return "" if subject in call.tool else subject
