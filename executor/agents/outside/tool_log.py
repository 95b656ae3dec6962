"""Turns an agent's reports of its tool calls into trace steps."""

import time
from dataclasses import dataclass

from executor.agents.base import Task
from executor.excerpt import excerpt, one_line
from reactor_core.event import Json
from reactor_core.jsontext import clip
from reactor_core.trace import Step, StepKind

_TRACED_OUTPUT = 2000
_SUBJECTS = ("command", "file_path", "path", "pattern", "url", "description")


@dataclass(slots=True)
class OpenCall:
    started: float
    tool: str = "tool"
    arguments: Json = None
    output: str = ""


class ToolLog:
    """On leaving it, the calls that never finished are traced as interrupted."""

    def __init__(self, task: Task) -> None:
        self._host = task.host
        self._environment = task.services.environment
        self._open: dict[str, OpenCall] = {}

    def __enter__(self) -> "ToolLog":
        return self

    def __exit__(self, *_: object) -> None:
        for call_id, call in list(self._open.items()):
            call.output = "interrupted"
            self.finish(call_id, ok=False)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._open

    def call(self, call_id: str) -> OpenCall:
        """The record to fill in, begun now if the id is new."""
        return self._open.setdefault(call_id, OpenCall(time.time()))

    def finish(self, call_id: str, *, ok: bool) -> None:
        call, environment = self._open.pop(call_id), self._environment
        data: dict[str, Json] = {
            "tool": one_line(call.tool, environment),
            "arguments": clip(environment.redact(call.arguments)),
            "output": excerpt(call.output, environment, _TRACED_OUTPUT),
            "elapsed": time.time() - call.started,
        }
        text = one_line(f"{call.tool} {_subject(call)}", environment)
        self._host.step(Step(call.started, StepKind.TOOL, text, ok, data))


def _subject(call: OpenCall) -> str:
    named = call.arguments if isinstance(call.arguments, dict) else {}
    subject = next((str(named[key]) for key in _SUBJECTS if key in named), "")
    return "" if subject in call.tool else subject
