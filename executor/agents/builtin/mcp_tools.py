"""The tools of the rule's MCP servers, as tools of the built-in agent."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from mcp import types
from pydantic import ConfigDict

from executor.agents.base import AgentTask
from executor.agents.builtin.mcp_connection import McpConnection, ServerLost
from executor.agents.builtin.sandboxed_files import SandboxedFiles
from executor.agents.builtin.tools import AgentTool, ToolResult
from executor.agents.mcp.config import SEPARATOR, offered_name
from executor.errors import cause_of
from executor.excerpt import EVIDENCE, excerpt
from reactor_core.errors import Repairable, Transient, did_you_mean
from reactor_core.parsing.json_text import dump


class McpTool(AgentTool):
    """The base class of a server's tools. The server itself checks the arguments."""

    model_config = ConfigDict(extra="allow")

    writes_files = False  # A server runs outside the private copy.

    @property
    def subject(self) -> str:
        return dump(self.model_extra).decode() if self.model_extra else ""


@asynccontextmanager
async def open_mcp_tools(task: AgentTask) -> AsyncIterator[dict[str, type[AgentTool]]]:
    """Starts all servers at once, and ends them with the block. The loss of one ends the block too."""
    connections = [McpConnection(launch, task.services) for launch in task.mcp]
    try:
        async with anyio.create_task_group() as tasks:
            for connection in connections:
                tasks.start_soon(connection.hold)
            for connection in connections:
                await connection.ready.wait()
            yield {name: tool for each in connections for name, tool in _tools_of(each, task)}
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        cause = cause_of(group)
        # The next attempt starts the server again.
        raise (Transient(str(cause)) if isinstance(cause, ServerLost) else cause) from None


def _tools_of(connection: McpConnection, task: AgentTask) -> Iterator[tuple[str, type[AgentTool]]]:
    server, wanted = connection.launch.name, connection.launch.keys.tools
    listed = {tool.name: tool for tool in connection.tools}
    prefix, approve = server + SEPARATOR, task.options.approve
    approved = [name.removeprefix(prefix) for name in approve if name.startswith(prefix)]
    # A misspelt name in `approve` would let the real tool run unasked.
    for key, names in ((f"mcp.{server}.tools", wanted or ()), ("approve", approved)):
        for name in names:
            if name not in listed:
                raise Repairable(
                    f'agent.{key}: the MCP server "{server}" has no tool "{name}"{did_you_mean(name, listed)}'
                )
    for name in sorted(listed if wanted is None else set(wanted)):  # A stable order lets providers cache.
        tool = _tool_class(connection, listed[name], task)
        tool.needs_approval = server in approve or name in approved
        yield offered_name(server, name), tool


def _tool_class(connection: McpConnection, listed: types.Tool, task: AgentTask) -> type[McpTool]:
    environment = task.services.environment.for_model

    class ServerTool(McpTool):
        __doc__ = excerpt((listed.description or "").strip(), environment, EVIDENCE)

        @classmethod
        def parameters(cls) -> dict[str, Any]:
            schema = {
                key: value for key, value in listed.input_schema.items() if key not in ("$schema", "title")
            }
            return {"properties": {}, **environment.redact(schema)}

        async def run(self, files: SandboxedFiles) -> ToolResult:
            result = await connection.call(listed.name, self.model_extra or {})
            return ToolResult(excerpt(_text_of(result), environment) or "[empty]", not result.is_error)

    return ServerTool


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return dump(result.structured_content).decode()
    return "\n".join(map(_text_of_block, result.content))


def _text_of_block(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
    return f"[{block.type} data is left out]"
