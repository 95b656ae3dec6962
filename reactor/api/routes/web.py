"""The files of the task centre and the widget. They hold no data, so they need no token."""

from functools import cache
from hashlib import blake2b

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.auth import Authenticator
from reactor.api.static import static_files
from reactor.runtime import Runtime
from reactor_core.errors import NotFound

_ENTRY_POINTS = {"/": "index.html", "/widget.js": "widget.js"}
_WIDGET_FRAME = "widget/frame.html"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "frame-ancestors "
)


def routes(runtime: Runtime, auth: Authenticator) -> list[BaseRoute]:
    origins = runtime.settings.widget_origins
    files = cache(static_files)

    async def serve(request: Request) -> Response:
        name = request.path_params.get("name") or _ENTRY_POINTS.get(request.url.path, "")
        if (file := files().get(name)) is None:
            raise NotFound("there is no such file")
        policy = _POLICY + (" ".join(origins) if origins and name == _WIDGET_FRAME else "'none'")
        headers = {
            "content-security-policy": policy,
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cache-control": "max-age=31536000, immutable" if file.immutable else "no-cache",
            "vary": "origin",
            "etag": f'"{blake2b(file.content + policy.encode(), digest_size=8).hexdigest()}"',
        }
        # A page on any other origin cannot import the widget's modules, and so draws nothing.
        if (origin := request.headers.get("origin")) in origins:
            headers["access-control-allow-origin"] = origin
        elif origin:
            auth.check_origin(request)
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(status_code=304, headers=headers)
        return Response(file.content, headers=headers, media_type=file.media_type)

    return [Route(path, serve) for path in (*_ENTRY_POINTS, "/web/{name:path}")]
