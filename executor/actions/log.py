"""Writes a text, in the run's summary and in the daemon's log."""

from functools import cache, partial
from typing import Any, ClassVar, Literal

from executor.actions.base import Action
from executor.context import Context
from executor.excerpt import excerpt
from executor.outcome import Result
from reactor_core.event import Json
from reactor_core.templates import Template

_MAX_LINE_LENGTH = 4000


@cache
def _logger() -> Any:
    import structlog

    return structlog.get_logger()


class LogAction(Action):
    """The `log` action."""

    kind: Literal["log"] = "log"
    text: Template

    uses_workspace: ClassVar[bool] = False
    runs_inline: ClassVar[bool] = True

    async def run(self, context: Context) -> Result:
        text = context.render(self.text)
        line = excerpt(text, context.services.environment, _MAX_LINE_LENGTH)
        context.when_stored(
            partial(_logger().info, "action.log", rule=context.rule, run=context.run_id, text=line)
        )
        return Result(text, line, text)

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": context.render(self.text)}

    def describe(self) -> str:
        return f'log "{self.text.strip()}"'
