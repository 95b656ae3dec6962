"""What the handlers of all routes share. It is apart from `replies`, which must not import Starlette."""

from collections.abc import AsyncIterator
from typing import NotRequired

from anyio.lowlevel import checkpoint
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from typing_extensions import TypedDict

from reactor.api.bodies import BodyReader
from reactor.operations.views import MistakeView
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_PIECE_LENGTH = 1 << 20


class JsonReply(Response):
    """A JSON response that is written with Reactor's own encoder."""

    media_type = "application/json"

    def render(self, content: Json) -> bytes:
        return dump(content)


def json_reply(value: Json) -> Response:
    """The value as a response. A very long text, such as a patch, goes in pieces, to stall nothing."""
    if isinstance(value, dict) and any(map(_is_long_text, value.values())):
        return StreamingResponse(_pieces(value), media_type=JsonReply.media_type)
    return JsonReply(value)


def _is_long_text(value: Json) -> bool:
    return isinstance(value, str) and len(value) > _PIECE_LENGTH


async def _pieces(members: dict[str, Json]) -> AsyncIterator[bytes]:
    for index, (key, value) in enumerate(members.items()):
        yield (b"," if index else b"{") + dump(key) + b":"
        if not _is_long_text(value):
            yield dump(value)
            continue
        yield b'"'
        for start in range(0, len(value), _PIECE_LENGTH):
            yield dump(value[start : start + _PIECE_LENGTH])[1:-1]
            await checkpoint()
        yield b'"'
    yield b"}"


async def read_body(request: Request) -> bytes:
    body_reader: BodyReader = request.app.state.body_reader
    return await body_reader.read(request.receive, request.headers.get("content-length"))


class ErrorReply(TypedDict):
    """Why a request was refused. `mistakes` comes with rules that do not load."""

    error: str
    mistakes: NotRequired[list[MistakeView]]
