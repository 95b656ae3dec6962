"""A minimal HTTP client. It shares the cores with what it measures, so it does next to nothing."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple, cast

import httptools

from benchmarks.children import LOOPBACK


class Reply(NamedTuple):
    status: int
    body: bytes


def encode(method: str, port: int, path: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    fields = {"Host": f"{LOOPBACK}:{port}", **headers, "Content-Length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


class Connection(asyncio.Protocol):
    """Kept alive, with one request under way at a time."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parts: list[bytes] = []
        self._reply: asyncio.Future[Reply] | None = None

    def ask(self, request: bytes) -> asyncio.Future[Reply]:
        if self.transport.is_closing():
            raise ConnectionResetError("the server closed the connection")
        self._reply = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionResetError("the server hung up without an answer"))

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        body, self._parts = b"".join(self._parts), []
        if self._reply and not self._reply.done():
            self._reply.set_result(Reply(self._parser.get_status_code(), body))


@asynccontextmanager
async def connect(port: int) -> AsyncIterator[Connection]:
    transport, connection = await asyncio.get_running_loop().create_connection(Connection, LOOPBACK, port)
    try:
        yield connection
    finally:
        transport.close()


async def ask(port: int, request: bytes) -> Reply:
    async with connect(port) as connection:
        return await connection.ask(request)
