"""Builds the MCP server. The caller says how a tool call reaches the daemon."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from reactor import __version__
from reactor_core.event import Json

Context = ServerRequestContext[Any, Any]
ToolCallHandler = Callable[[Context, str, dict[str, Json]], Awaitable[dict[str, Json]]]


def build_server(catalogue: dict[str, Json], call: ToolCallHandler) -> Server[Any]:
    tools = [types.Tool.model_validate(each) for each in catalogue["tools"]]

    async def list_tools(_context: Context, _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await call(context, params.name, params.arguments or {})
        content = types.TextContent(type="text", text=answer["text"])
        return types.CallToolResult(content=[content], is_error=answer["is_error"])

    return Server(
        "reactor",
        version=__version__,
        instructions=catalogue["instructions"],
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
