"""`reactor mcp`: passes each call to the daemon, with the agent's token alone."""

from pathlib import Path

import anyio
import anyio.to_thread
from mcp.server.stdio import stdio_server

from reactor.client import Client
from reactor.home import Home, TokenKind
from reactor.launch import ensure_daemon
from reactor.mcp.server import Context, build_server
from reactor_core.errors import ReactorError
from reactor_core.event import Json


def serve_stdio(home: Home, session: str | None, folder: Path) -> None:
    def connect() -> Client:
        # Anew for each call, since a restarted daemon may have another port.
        ensure_daemon(home)
        return Client(home, TokenKind.AGENT, session, folder)

    async def call(_context: Context, name: str, arguments: dict[str, Json]) -> dict[str, Json]:
        try:
            answer: dict[str, Json] = await anyio.to_thread.run_sync(
                lambda: connect().call("POST", "tools", name, body=arguments), abandon_on_cancel=True
            )
        except ReactorError as error:
            return {"text": str(error), "is_error": True}
        return answer

    server = build_server(connect().call("GET", "tools"), call)

    async def main() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(main)
