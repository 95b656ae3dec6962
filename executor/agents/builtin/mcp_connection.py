"""A connection to one MCP server, on the official SDK."""

from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.types import CallToolResult, Implementation, Tool

from executor.agents.builtin.mcp_transports import HttpTransport, StdioTransport
from executor.agents.mcp.launch import McpLaunch
from executor.errors import cause_of
from executor.excerpt import one_line
from reactor_core.clock import format_duration
from reactor_core.errors import Failure, ReactorError, Repairable, Transient
from reactor_core.services import Services

_CLIENT = Implementation(name="reactor", version="1")


class ServerLost(ReactorError):
    """The server has gone, or refuses every call. It is no `Failure`, which would only go to the model."""


class McpConnection:
    """One server for the length of an agent's turn. `hold` keeps it open, in a task of its own."""

    def __init__(self, launch: McpLaunch, services: Services) -> None:
        self.launch = launch
        self.tools: list[Tool] = []
        self._environment = services.environment
        self._transport = (StdioTransport if launch.argv else HttpTransport)(launch, services)
        self._client = Client(
            self._transport.open(), client_info=_CLIENT, cache=None, validate_tool_results=False
        )
        self.ready = anyio.Event()

    async def hold(self) -> None:
        """Connects, lists the tools, and waits to be cancelled. Raises a `Failure` if that goes wrong."""
        try:
            with anyio.CancelScope(deadline=anyio.current_time() + self.launch.keys.timeout) as start:
                async with self._client:
                    await self._list_tools()
                    start.deadline = float("inf")
                    self.ready.set()
                    await anyio.sleep_forever()
        except Exception as error:
            if isinstance(cause := cause_of(error), Failure):
                raise cause from None
            raise self._transport.failure(error) or self._failed(cause) from None
        raise Transient(f"{self._transport.name} was not ready after {self._time_limit()}")

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        """Raises `ServerLost`, or a `Failure` if only this call has failed."""
        with anyio.move_on_after(self.launch.keys.timeout):
            try:
                return await self._client.call_tool(tool, arguments)
            except (MCPError, RuntimeError, ValueError) as error:
                if failure := self._transport.failure(error):
                    raise ServerLost(str(failure)) from None
                raise self._failed(error) from None
        raise Transient(
            f"{self._transport.name} gave no answer, though the call may have had its effect, "
            f"in {self._time_limit()}"
        )

    async def _list_tools(self) -> None:
        cursor = None
        while True:
            page = await self._client.list_tools(cursor=cursor)
            self.tools += page.tools
            if not (cursor := page.next_cursor):
                return

    def _failed(self, error: BaseException) -> Failure:
        return Repairable(f"{self._transport.name} failed: {one_line(str(error), self._environment, 1000)}")

    def _time_limit(self) -> str:
        limit = format_duration(self.launch.keys.timeout)
        return f"{limit}; check the server, or raise agent.mcp.{self.launch.name}.timeout"
