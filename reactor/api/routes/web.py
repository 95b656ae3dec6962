"""The files of the task centre and the widget. They hold no data, so they need no token."""

from dataclasses import dataclass
from functools import cache
from hashlib import blake2b
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from reactor.api.access import Access
from reactor.api.origins import widget_origins
from reactor.engine.runtime import Runtime
from reactor_core.errors import NotFound

_FOLDER = Path(__file__).parents[2] / "web"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ENTRANCES = {"/": "index.html", "/widget.js": "widget.js"}
_WIDGET_FRAME = "widget/frame.html"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "frame-ancestors "
)


@dataclass(frozen=True, slots=True)
class _File:
    content: bytes
    media_type: str


def routes(runtime: Runtime, access: Access) -> list[BaseRoute]:
    origins = widget_origins(runtime.settings)

    @cache
    def files() -> dict[str, _File]:
        return {
            path.relative_to(_FOLDER).as_posix(): _File(path.read_bytes(), _TYPES[path.suffix])
            for path in _FOLDER.rglob("*")
            if path.suffix in _TYPES
        }

    async def serve(request: Request) -> Response:
        name = request.path_params.get("name") or _ENTRANCES.get(request.url.path, "")
        if (file := files().get(name)) is None:
            raise NotFound("there is no such file")
        policy = _POLICY + (" ".join(origins) if origins and name == _WIDGET_FRAME else "'none'")
        headers = {
            "content-security-policy": policy,
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cache-control": "no-cache",
            "vary": "origin",
            "etag": f'"{blake2b(file.content + policy.encode(), digest_size=8).hexdigest()}"',
        }
        # A page on any other origin cannot import the widget's modules, and so draws nothing.
        if (origin := request.headers.get("origin")) in origins:
            headers["access-control-allow-origin"] = origin
        elif origin:
            access.check_origin(request)
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(status_code=304, headers=headers)
        return Response(file.content, headers=headers, media_type=file.media_type)

    return [Route(path, serve) for path in (*_ENTRANCES, "/web/{name:path}")]
