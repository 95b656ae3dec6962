"""Lists and calls the tools, the same way over stdio, /mcp and plain HTTP."""

from dataclasses import replace

from reactor.mcp import cron_tools, rule_tools
from reactor.mcp.guide import INSTRUCTIONS
from reactor.mcp.replies import MAX_REPLY_LENGTH, as_text
from reactor.operations.base import Call
from reactor.permissions.ownership import Role
from reactor.rules.loading.result import InvalidRules
from reactor_core.errors import NotFound, ReactorError, did_you_mean
from reactor_core.event import Json
from reactor_core.parsing.json_text import clip

_TOOLS = {tool.name: tool for tool in (*rule_tools.TOOLS, *cron_tools.TOOLS)}
_MAX_MISTAKES = 10


def catalogue() -> dict[str, Json]:
    return {"instructions": INSTRUCTIONS, "tools": [tool.describe() for tool in _TOOLS.values()]}


async def call_tool(call: Call, name: str, arguments: dict[str, Json]) -> dict[str, Json]:
    """Calls a tool with an agent's powers, even if the caller has the owner's token."""
    try:
        if name not in _TOOLS:
            raise NotFound(f'there is no tool "{name}"{did_you_mean(name, _TOOLS)}')
        view = await _TOOLS[name].call(Call(call.runtime, replace(call.caller, role=Role.AGENT)), arguments)
    except ReactorError as error:
        return {"text": clip(_error_text(error), MAX_REPLY_LENGTH // 4), "is_error": True}
    return {"text": as_text(view), "is_error": False}


def _error_text(error: ReactorError) -> str:
    if not isinstance(error, InvalidRules):
        return str(error)
    # A model wrote arguments and no file, so it is pointed to the key and not to a line.
    return "\n".join(str(replace(each, file="", line=None)) for each in error.mistakes[:_MAX_MISTAKES])
