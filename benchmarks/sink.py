"""The server that actions and polls call. It runs in the load's own loop, so the two share one clock."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import httptools

from benchmarks.bench import reach
from benchmarks.children import LOOPBACK


class Arrival(NamedTuple):
    time: float
    body: bytes


@dataclass
class Sink:
    answer: Callable[[bytes], bytes]
    url: str = ""
    arrivals: list[Arrival] = field(default_factory=list)

    async def count(self) -> int:
        return len(self.arrivals)

    async def delay_after(self, cause: Awaitable[object]) -> float:
        """Milliseconds from the start of `cause` until the one request that it leads to."""
        wanted, began = len(self.arrivals) + 1, time.perf_counter()
        await cause
        await reach("requests at the sink", self.count, wanted)
        return (self.arrivals[-1].time - began) * 1000


class _Caller(asyncio.Protocol):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._sink.arrivals.append(Arrival(time.perf_counter(), self._body))
        answer, self._body = self._sink.answer(self._body), b""
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        self._transport.write(head % len(answer) + answer)


@asynccontextmanager
async def open_sink(answer: Callable[[bytes], bytes] = lambda body: b"{}") -> AsyncIterator[Sink]:
    sink = Sink(answer)
    server = await asyncio.get_running_loop().create_server(lambda: _Caller(sink), LOOPBACK, 0, backlog=4096)
    sink.url = f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
    try:
        yield sink
    finally:
        server.close()
