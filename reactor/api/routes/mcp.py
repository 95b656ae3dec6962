"""The tools: over MCP at `/mcp`, and over plain HTTP at `/api/tools`."""

from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskStatus
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from executor.agents.imports import import_in_thread
from reactor.api.auth import Authenticator
from reactor.api.handlers import JsonReply, read_body
from reactor.api.replies import Receive, Scope, Send
from reactor.mcp.toolbox import call_tool, catalogue
from reactor.operations.base import Call
from reactor.permissions.ownership import Role
from reactor.runtime import Runtime
from reactor_core.errors import Forbidden, InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import parse

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from reactor.mcp.server import Context


class ToolEndpoints:
    """The handlers for an agent's tools. The MCP server starts with the first request to `/mcp`."""

    def __init__(self, runtime: Runtime, auth: Authenticator) -> None:
        self._runtime = runtime
        self._auth = auth
        self._manager: StreamableHTTPSessionManager | None = None
        self._starting = anyio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._call_of(HTTPConnection(scope))
        async with self._starting:
            if self._manager is None:
                # The SDK takes about a second to import, which would block the event loop.
                await import_in_thread("reactor.mcp.server")
                self._manager = await self._runtime.tasks.start(self._run_manager)
        await self._manager.handle_request(scope, receive, send)

    async def list(self, request: Request) -> Response:
        self._call_of(request)
        return JsonReply(catalogue())

    async def call(self, request: Request) -> Response:
        call, body = self._call_of(request), await read_body(request)
        if not isinstance(arguments := parse(body or b"{}"), dict):
            raise InvalidInput("the body must be a JSON object with the tool's arguments")
        return JsonReply(await call_tool(call, request.path_params["name"], arguments))

    def _call_of(self, request: HTTPConnection) -> Call:
        caller = self._auth.identify(request)
        if caller.role not in (Role.OWNER, Role.AGENT):
            raise Forbidden("the tools need the token from `reactor token --agent`")
        return Call(self._runtime, caller)

    async def _run_manager(self, task_status: TaskStatus["StreamableHTTPSessionManager"]) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from reactor.mcp.server import build_server

        async def call(context: "Context", name: str, arguments: dict[str, Json]) -> dict[str, Json]:
            assert context.request is not None
            return await call_tool(self._call_of(context.request), name, arguments)

        # Stateless, so that a client goes on after the daemon restarts.
        manager = StreamableHTTPSessionManager(
            build_server(catalogue(), call), json_response=True, stateless=True
        )
        async with manager.run():
            task_status.started(manager)
            await anyio.sleep_forever()


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    tools = ToolEndpoints(runtime, auth)
    return [
        Route("/mcp", tools),
        Route("/api/tools", tools.list),
        Route("/api/tools/{name}", tools.call, methods=["POST"]),
    ]
