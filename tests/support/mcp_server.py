"""A real MCP server on the official SDK. It speaks over stdio when it is run as a program."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer


def make_server():
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool(name="notes.repeat")
    def repeat(text: str, times: int = 1) -> str:
        return text * times

    @server.tool()
    def whereabouts() -> str:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        return f"key={os.environ.get('NOTES_KEY')} folder={Path.cwd()} path={os.environ['PATH']}"

    @server.tool()
    async def hang() -> str:
        await anyio.sleep_forever()

    @server.tool()
    def die() -> str:
        os.write(2, b"out of cheese")
        os._exit(3)

    return server


@contextmanager
def over_http(token):
    """Yields the URL, and a function that stops the server. Requests without the token get 401."""
    import socket

    import uvicorn
    from starlette.responses import Response

    app = make_server().streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = (
            scope["type"] != "http" or (b"authorization", f"Bearer {token}".encode()) in scope["headers"]
        )
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))

    def stop():
        server.should_exit = True
        thread.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url, stop
        finally:
            stop()


if __name__ == "__main__":
    print("A banner, which is no JSON", flush=True)
    make_server().run()
