"""Says something, in the run's summary and in the daemon's log."""

from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from executor.actions.base import Action, Result
from executor.excerpt import excerpt
from reactor_core.event import Json
from reactor_core.templates import Template

if TYPE_CHECKING:
    from executor.context import Context

_LONGEST_LINE = 4000


@cache
def _logger() -> Any:
    import structlog

    return structlog.get_logger()


class Log(Action):
    kind: Literal["log"] = "log"
    text: Template

    async def run(self, context: "Context") -> Result:
        text = context.render(self.text)
        line = excerpt(text, context.services.environment, _LONGEST_LINE)
        _logger().info("action.log", rule=context.request.plan.rule, run=context.request.run_id, text=line)
        return Result(text, line, text)

    def preview(self, context: "Context") -> dict[str, Json]:
        return {"text": context.render(self.text)}

    def describe(self) -> str:
        return f'log "{self.text.strip()}"'
