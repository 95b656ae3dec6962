"""`/api/browser-session`: a link from `reactor open` becomes a browser's session, until it signs out."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator, bearer_token
from reactor.api.handlers import JsonReply
from reactor.engine.events.webhooks import Unauthorised
from reactor.operations.base import wait_until_stored
from reactor.permissions.browser_tokens import LINK, BrowserTokens, Purpose
from reactor.runtime import Runtime
from reactor_core import clock

_PATH = "/api/browser-session"


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    links = BrowserTokens(runtime.state_store, runtime.owner_token, LINK)

    def lesser_keys(key: str) -> dict[str, str]:
        return {
            "widget_key": auth.sessions.lesser_key(key, Purpose.WIDGET),
            "sign_out_key": auth.sessions.lesser_key(key, Purpose.SIGN_OUT),
        }

    async def sign_in(request: Request) -> Response:
        auth.check_origin(request)
        code, now = bearer_token(request), clock.now()
        if not links.is_valid(code, now):
            raise Unauthorised("this link is used or has expired; `reactor open` gives a new one")
        links.revoke(code)
        key = auth.sessions.issue(now)
        await wait_until_stored(runtime)
        return JsonReply({"key": key, **lesser_keys(key)})

    async def keys(request: Request) -> Response:
        auth.check_origin(request)
        if not auth.sessions.is_valid(key := bearer_token(request), clock.now()):
            raise Unauthorised("this browser is not signed in; run `reactor open`")
        return JsonReply(lesser_keys(key))

    async def sign_out(request: Request) -> Response:
        auth.check_origin(request)
        if auth.sessions.end(bearer_token(request)):
            runtime.updates.resync()
        await wait_until_stored(runtime)
        return JsonReply({"signed_in": False})

    return [
        Route(_PATH, sign_in, methods=["POST"]),
        Route(_PATH, keys),
        Route(_PATH, sign_out, methods=["DELETE"]),
    ]
