"""What the handlers of all routes share. It is apart from `replies`, which must not import Starlette."""

from typing import NotRequired

from starlette.requests import Request
from starlette.responses import Response
from typing_extensions import TypedDict

from reactor.api.bodies import BodyReader
from reactor.operations.views import MistakeView
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump


class JsonReply(Response):
    """A JSON response that is written with Reactor's own encoder."""

    media_type = "application/json"

    def render(self, content: Json) -> bytes:
        return dump(content)


async def read_body(request: Request) -> bytes:
    body_reader: BodyReader = request.app.state.body_reader
    return await body_reader.read(request.receive, request.headers.get("content-length"))


class ErrorReply(TypedDict):
    """Why a request was refused. `mistakes` comes with rules that do not load."""

    error: str
    mistakes: NotRequired[list[MistakeView]]
