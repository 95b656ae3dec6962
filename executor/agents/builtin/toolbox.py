"""Offers tools to the model, and runs the model's tool calls."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from executor.agents.base import AgentTask
from executor.agents.builtin.fetch_page import FetchPage
from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.builtin.tools import TOOLS, AgentTool, ToolResult
from executor.agents.tool_call import ToolCall
from executor.excerpt import excerpt
from executor.host import running_step
from reactor_core import clock
from reactor_core.errors import Failure, Repairable, did_you_mean
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind

NOTHING_TO_REPORT = ToolDefinition(
    name="nothing_to_report",
    description="End with no message. Call it alone, instead of answering, when nothing is worth telling.",
    parameters_json_schema={"type": "object", "properties": {}},
)
_ARGUMENTS = TypeAdapter(dict[str, Json])


class Toolbox:
    """The tools that one rule's agent may use. It validates, runs and traces each call."""

    def __init__(self, task: AgentTask, mcp_tools: Mapping[str, type[AgentTool]]) -> None:
        self._task = task
        self._files = SandboxedFiles(task)
        allowed = task.options.tools
        own = TOOLS | {"fetch_page": FetchPage} if task.options.network else TOOLS
        self._tools: dict[str, type[AgentTool]] = {
            name: tool for name, tool in own.items() if allowed is None or name in allowed
        }
        self._tools |= mcp_tools

    def definitions(self) -> list[ToolDefinition]:
        return [*(_definition(name, tool) for name, tool in self._tools.items()), NOTHING_TO_REPORT]

    def approval_request(self, call: ToolCallPart) -> dict[str, Json] | None:
        """What the owner must approve before the call runs. A call that cannot run needs no approval."""
        tool = self._tools.get(call.tool_name)
        if not (tool and (tool.needs_approval or call.tool_name in self._task.options.approve)):
            return None
        try:
            return {"tool": call.tool_name, "arguments": self._parse(call)[0].model_dump(exclude_unset=True)}
        except Repairable:
            return None

    async def run(self, call: ToolCallPart) -> ToolResult:
        started, tool, result = clock.now(), None, ToolResult("interrupted", ok=False)
        try:
            tool, ignored = self._parse(call)
            self._task.host.step(running_step(started, StepKind.TOOL, f"{call.tool_name} {tool.subject}"))
            result = await tool.run(self._files)
            if ignored:
                known = ", ".join(type(tool).model_fields)
                note = f"[ignored: {', '.join(ignored)}; {call.tool_name} takes {known}]"
                result = replace(result, text=f"{result.text}\n{excerpt(note, self._files.environment, 400)}")
        except Failure as failure:
            result = ToolResult(excerpt(f"error: {failure}", self._files.environment), ok=False)
        finally:
            self._task.host.step(self._step(started, call, tool, result))
        if tool and tool.writes_files:
            await self._task.save_work()
        return result

    def _parse(self, call: ToolCallPart) -> tuple[AgentTool, list[str]]:
        """The call, and the unknown arguments that were left out of it."""
        name = call.tool_name
        if name == NOTHING_TO_REPORT.name:
            raise Repairable(f"call {name} alone, once you have seen the results of your other calls")
        if name not in self._tools:
            raise Repairable(f'there is no tool "{name}"{did_you_mean(name, self._tools)}')
        tool = self._tools[name]
        try:
            args = call.args or {}
            given = _ARGUMENTS.validate_json(args.strip() or "{}") if isinstance(args, str) else args
            kept = {key: value for key, value in given.items() if not tool.can_ignore(key, value)}
            return tool.model_validate(kept), sorted(given.keys() - kept.keys() - tool.model_fields.keys())
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}"
                for problem in error.errors()
            )
            raise Repairable(
                f"{'; '.join(problems)} ({name} takes {', '.join(tool.model_fields)})"
            ) from error

    def _step(self, started: float, call: ToolCallPart, tool: AgentTool | None, result: ToolResult) -> Step:
        arguments = tool.model_dump(exclude_unset=True) if tool else call.args
        record = ToolCall(started, call.tool_name, arguments, result.text)
        return record.step(tool.subject if tool else "", self._task.services.environment, ok=result.ok)


@lru_cache(64)  # The classes of MCP tools last for one turn.
def _definition(name: str, tool: type[AgentTool]) -> ToolDefinition:
    return ToolDefinition(
        name=name, description=tool.__doc__, parameters_json_schema=tool.parameters(), strict=False
    )
