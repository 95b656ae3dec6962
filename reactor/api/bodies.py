"""Reads request bodies within the size limit, and within a bound on all that are being read at once."""

from reactor.api.replies import Receive
from reactor_core.errors import InvalidInput, Overloaded, TooLarge

_BODIES_AT_ONCE = 4
_LEAST_ROOM = 64 * 1024 * 1024


class Bodies:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._room = max(_BODIES_AT_ONCE * limit, _LEAST_ROOM)

    async def read(self, receive: Receive, declared: str | None) -> bytes:
        if declared and int(declared) > self._limit:
            raise self._too_large()
        chunks, size = [], 0
        try:
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise InvalidInput("the sender hung up before the end of the body")
                chunks.append(chunk := message["body"])
                size += len(chunk)
                self._room -= len(chunk)
                if size > self._limit:
                    raise self._too_large()
                if not message.get("more_body"):
                    return b"".join(chunks)
                if self._room < 0:
                    raise Overloaded("too many large bodies are arriving at once")
        finally:
            self._room += size

    def _too_large(self) -> TooLarge:
        return TooLarge(f"the body is larger than {self._limit:,} bytes (limits.body_size)")
