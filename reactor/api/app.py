"""The routed part of the HTTP interface."""

import pkgutil
from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp

from reactor.api import routes as route_modules
from reactor.api.access import Access
from reactor.api.bodies import Bodies
from reactor.api.replies import Receive, Scope, Send, refuse, status_of
from reactor.rules.loading.result import InvalidRules
from reactor.runtime import Runtime
from reactor_core.errors import ReactorError
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump


class JsonReply(Response):
    media_type = "application/json"

    def render(self, content: Json) -> bytes:
        return dump(content)


def build_app(runtime: Runtime, bodies: Bodies) -> ASGIApp:
    access = Access(runtime)
    names = [f"{route_modules.__name__}.{each.name}" for each in pkgutil.iter_modules(route_modules.__path__)]
    app = Starlette(
        routes=[route for name in names for route in import_module(name).routes(runtime, access)],
        exception_handlers={ReactorError: _refusal, HTTPException: _no_route},
    )
    app.state.bodies = bodies

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            access.check_host(HTTPConnection(scope))
        except ReactorError as error:
            await refuse(send, error)
        else:
            await app(scope, receive, send)

    return checked


async def read_body(request: Request) -> bytes:
    bodies: Bodies = request.app.state.bodies
    return await bodies.read(request.receive, request.headers.get("content-length"))


async def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, ReactorError)
    status, headers = status_of(error)
    body: dict[str, Json] = {"error": str(error)}
    if isinstance(error, InvalidRules):
        body["mistakes"] = [mistake.as_json() for mistake in error.mistakes]
    return JsonReply(body, status, {name.decode(): value.decode() for name, value in headers})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JsonReply({"error": f"{error.detail}; see /api/openapi.json"}, error.status_code, error.headers)
