"""Who is calling: tokens, and the Host and Origin checks that keep web pages out."""

from hmac import compare_digest
from pathlib import Path
from urllib.parse import unquote, urlsplit

from starlette.requests import HTTPConnection

from reactor.engine.intake import Unauthorised
from reactor.engine.runtime import Runtime
from reactor.home import TokenKind
from reactor.operations.base import Caller, Role
from reactor_core.errors import Forbidden

_LOCAL = ("localhost", "127.0.0.1", "::1")


class Access:
    def __init__(self, runtime: Runtime) -> None:
        settings = runtime.settings
        public = [urlsplit(settings.public_url).hostname] if settings.public_url else []
        self._hosts = {
            host.lower() for host in (*_LOCAL, settings.host, *settings.allowed_hosts, *public) if host
        }
        self._tokens = {
            Role.OWNER: runtime.tokens[TokenKind.OWNER].encode(),
            Role.AGENT: runtime.tokens[TokenKind.AGENT].encode(),
        }

    def check_host(self, request: HTTPConnection) -> None:
        """A strange Host is how a page reaches this port through its own DNS name."""
        if _host_name(request.headers.get("host", "")) not in self._hosts:
            raise Forbidden("this Host is not allowed; add it to the allowed_hosts setting")

    def identify(self, request: HTTPConnection) -> Caller:
        headers = request.headers
        if (origin := headers.get("origin")) and origin.partition("://")[2] != headers.get("host"):
            raise Forbidden("this Origin may not call the API")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        for role, expected in self._tokens.items():
            if scheme.lower() == "bearer" and compare_digest(token.strip().encode(), expected):
                session, folder = headers.get("reactor-session"), headers.get("reactor-folder")
                return Caller(role, session and unquote(session), Path(unquote(folder)) if folder else None)
        raise Unauthorised("send `Authorization: Bearer` with the token from `reactor token`")


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
