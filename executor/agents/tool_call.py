"""A tool call and its trace step, which reads the same from every back end."""

from dataclasses import dataclass

from executor.excerpt import EVIDENCE, excerpt, one_line
from reactor_core import clock
from reactor_core.environment import Environment
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip
from reactor_core.trace import Step, StepKind


@dataclass(slots=True)
class ToolCall:
    """One call that an agent made to a tool, with its output."""

    started: float
    tool: str = "tool"
    arguments: Json = None
    output: str = ""

    def step(self, subject: str, environment: Environment, *, ok: bool) -> Step:
        data: dict[str, Json] = {
            "tool": one_line(self.tool, environment),
            "arguments": clip(environment.redact(self.arguments)),
            "output": excerpt(self.output, environment, EVIDENCE),
            "elapsed": clock.now() - self.started,
        }
        return Step(self.started, StepKind.TOOL, one_line(f"{self.tool} {subject}", environment), ok, data)
