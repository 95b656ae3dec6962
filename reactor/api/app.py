"""The Starlette app, which serves every route but webhooks and `/healthz`."""

import pkgutil
from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp

from reactor.api import routes as route_modules
from reactor.api.auth import Authenticator
from reactor.api.bodies import BodyReader
from reactor.api.handlers import ErrorReply, JsonReply
from reactor.api.replies import Receive, Scope, Send, reply_with_error, status_of
from reactor.operations.views import mistake_views
from reactor.rules.loading.result import InvalidRules
from reactor.runtime import Runtime
from reactor_core.errors import ReactorError


def build_app(runtime: Runtime, body_reader: BodyReader) -> ASGIApp:
    auth = Authenticator(runtime.settings, runtime.tokens, runtime.state_store)
    names = [f"{route_modules.__name__}.{each.name}" for each in pkgutil.iter_modules(route_modules.__path__)]
    app = Starlette(
        routes=[route for name in names for route in import_module(name).routes(runtime, auth)],
        exception_handlers={ReactorError: _error_reply, HTTPException: _no_route},
    )
    app.state.body_reader = body_reader

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            auth.check_host(HTTPConnection(scope))
        except ReactorError as error:
            await reply_with_error(send, error)
        else:
            await app(scope, receive, send)

    return checked


async def _error_reply(request: Request, error: Exception) -> Response:
    assert isinstance(error, ReactorError)
    status, headers = status_of(error)
    body: ErrorReply = {"error": str(error)}
    if isinstance(error, InvalidRules):
        body["mistakes"] = mistake_views(error.mistakes)
    return JsonReply(body, status, {name.decode(): value.decode() for name, value in headers})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JsonReply({"error": f"{error.detail}; see /api/openapi.json"}, error.status_code, error.headers)
