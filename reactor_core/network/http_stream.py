"""HTTP/1.1 messages and raw bytes on asyncio's streams, for the proxy."""

import asyncio
from http import HTTPStatus

import h11

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_READ_SIZE = 256 * 1024


class HttpStream:
    """One side of an HTTP connection."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.streams = streams
        self._connection = h11.Connection(role, max_incomplete_event_size=_READ_SIZE)

    @property
    def unread(self) -> bytes:
        """What has arrived behind the last message."""
        return self._connection.trailing_data[0]

    async def receive(self) -> object:
        while (event := self._connection.next_event()) is h11.NEED_DATA:
            self._connection.receive_data(await self.streams[0].read(_READ_SIZE))
        return event

    async def send(self, event: h11.Event) -> None:
        await write(self.streams[1], self._connection.send(event) or b"")

    async def copy_body(self, target: "HttpStream") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await target.send(event)
        await target.send(h11.EndOfMessage())

    async def send_error(self, status: int, text: str) -> None:
        """Does nothing if an answer has begun."""
        if self._connection.our_state is h11.SEND_RESPONSE:
            body = f"{text}\n".encode()
            headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
            headers.append(("Connection", "close"))
            await self.send(
                h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers)
            )
            await self.send(h11.Data(body))


async def copy_both_ways(one: Streams, other: Streams) -> None:
    """Returns when both sides have finished sending, or when one of them fails."""
    copies = [asyncio.create_task(_copy(one[0], other[1])), asyncio.create_task(_copy(other[0], one[1]))]
    try:
        await asyncio.wait(copies, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for copy in copies:
            copy.cancel()
        await asyncio.gather(*copies, return_exceptions=True)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_READ_SIZE):
        await write(writer, data)
    if writer.can_write_eof():
        writer.write_eof()


async def write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():  # uvloop would raise RuntimeError.
        raise ConnectionResetError
    writer.write(data)
    await writer.drain()
