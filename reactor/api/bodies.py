"""Reads request bodies within the limits on their size."""

from reactor.api.replies import Receive
from reactor_core.errors import InvalidInput, Overloaded, TooLarge

_MAX_FULL_BODIES = 4
_MIN_BUFFER_SIZE = 64 * 1024 * 1024


class BodyReader:
    """Limits the size of each body, and the total size of the bodies that are arriving at once."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._free_bytes = max(_MAX_FULL_BODIES * limit, _MIN_BUFFER_SIZE)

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
                self._free_bytes -= len(chunk)
                if size > self._limit:
                    raise self._too_large()
                if not message.get("more_body"):
                    return b"".join(chunks)
                if self._free_bytes < 0:
                    raise Overloaded("too many large bodies are arriving at once")
        finally:
            self._free_bytes += size

    def _too_large(self) -> TooLarge:
        return TooLarge(f"the body is larger than {self._limit:,} bytes (limits.body_size)")
