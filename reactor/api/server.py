"""uvicorn, with deadlines for slow senders and without its own signal handling."""

import asyncio
import errno
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import anyio
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from reactor.api.root_app import RootApp
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.parsing.json_text import dump

_MAX_HEAD_SIZE = 128 * 1024
_BACKLOG = 2048
_KEEP_ALIVE = 75
_ACCEPTED = b"HTTP/1.1 202 Accepted\r\ncontent-type: application/json\r\ncontent-length: "
_ERROR_REPLY = b"HTTP/1.1 %b\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"


class _CoalescingTransport:
    """Sends the head of a 202 together with its body: a second write costs a sixth of a delivery."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(_ACCEPTED):
            self._head = data
            return
        self._transport.write(data)

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)


class _HttpProtocol(HttpToolsProtocol):
    """Adds limits. By itself, uvicorn waits for ever for a slow request, and takes headers of any size."""

    receiving_since: float | None = None
    idle_since: float | None = None
    _head_size: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _CoalescingTransport(transport))
        self.receiving_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        if self._head_size is not None:
            if self._head_size > _MAX_HEAD_SIZE:
                self.close_with_error(
                    b"431 Request Header Fields Too Large", f"headers may take {_MAX_HEAD_SIZE:,} bytes"
                )
                return
            self._head_size += len(data)
        self.receiving_since = self.receiving_since or time.monotonic()
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_size = self.idle_since = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.receiving_since, self._head_size = None, 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:  # The server's loop closes idle connections, which is cheaper than a timer for each request.
            self.idle_since = time.monotonic()
            self.flow.resume_reading()

    def close_with_error(self, status: bytes, why: str) -> None:
        body = dump({"error": why})
        self.transport.write(_ERROR_REPLY % (status, len(body), body))
        self.transport.close()


class ApiServer(uvicorn.Server):
    """The HTTP server. It sets `listening` once it takes requests, and stops when `stopping` is set."""

    def __init__(self, app: RootApp, request_timeout: float) -> None:
        config = uvicorn.Config(
            app,
            http=_HttpProtocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self.listening = anyio.Event()
        self.stopping = anyio.Event()
        self._request_timeout = request_timeout

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        self.listening.set()
        interval = min(self._request_timeout / 4, 5)
        while not self.stopping.is_set():
            began = time.monotonic()
            with anyio.move_on_after(interval):
                await self.stopping.wait()
            if time.monotonic() - began > interval + 1:
                continue  # The process stood still, so the rest of a request may be waiting to be read.
            for each in list(self.server_state.connections):
                if isinstance(each, _HttpProtocol):
                    self._close_if_late(each, time.monotonic())

    def _close_if_late(self, connection: _HttpProtocol, now: float) -> None:
        if connection.receiving_since:
            if now - connection.receiving_since > self._request_timeout:
                why = f"a request may take {self._request_timeout:g}s (limits.body_time)"
                connection.close_with_error(b"408 Request Timeout", why)
        elif connection.idle_since and now - connection.idle_since > _KEEP_ALIVE:
            connection.transport.close()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        # Accepted sockets inherit it. asyncio's own loop would not set it, and each reply would wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Conflict(f"port {port} is in use; choose another with --port") from None
        raise InvalidInput(f"cannot listen on {host}:{port}: {error.strerror}") from None


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
