"""Who is calling: tokens, and the Host and Origin checks that keep web pages out."""

from collections.abc import Mapping
from hmac import compare_digest
from pathlib import Path
from urllib.parse import unquote, urlsplit

from starlette.requests import HTTPConnection

from reactor.engine.events.webhooks import Unauthorised
from reactor.home import TokenKind
from reactor.permissions.browser_tokens import Sessions, widget_key
from reactor.permissions.ownership import Caller, Role
from reactor.settings import Settings
from reactor.store.state import StateStore
from reactor_core import clock
from reactor_core.errors import Forbidden
from reactor_core.origins import origin_of

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


class Authenticator:
    """Finds the caller of a request from its token, and refuses requests from other web pages."""

    def __init__(self, settings: Settings, tokens: Mapping[TokenKind, str], state_store: StateStore) -> None:
        owner_token = tokens[TokenKind.OWNER]
        public = [urlsplit(settings.public_url).hostname] if settings.public_url else []
        self._hosts = {
            host.lower() for host in (*_LOCAL_HOSTS, settings.host, *settings.allowed_hosts, *public) if host
        }
        self._public_origin = origin_of(settings.public_url or "")
        self._tokens = {
            Role.OWNER: owner_token.encode(),
            Role.AGENT: tokens[TokenKind.AGENT].encode(),
            Role.VIEWER: widget_key(owner_token).encode(),
        }
        self.sessions = Sessions(state_store, owner_token)

    def check_host(self, request: HTTPConnection) -> None:
        """Refuses an unknown Host, because a web page could reach this port through a DNS name of its own."""
        if _host_name(request.headers.get("host", "")) not in self._hosts:
            raise Forbidden("this Host is not allowed; add it to the allowed_hosts setting")

    def check_origin(self, request: HTTPConnection) -> None:
        headers = request.headers
        origin = headers.get("origin")
        if origin and origin != self._public_origin and origin.partition("://")[2] != headers.get("host"):
            raise Forbidden("this Origin may not call the API")

    def identify(self, request: HTTPConnection) -> Caller:
        """The caller, by its token. Cookies are ignored: a browser sends them to any port, for any page."""
        self.check_origin(request)
        headers, token = request.headers, bearer_token(request)
        for role, expected in self._tokens.items():
            if compare_digest(token.encode(), expected):
                session, folder = headers.get("reactor-session"), headers.get("reactor-folder")
                return Caller(role, session and unquote(session), Path(unquote(folder)) if folder else None)
        if self.sessions.is_valid(token, clock.now()):
            return Caller(Role.OWNER)
        if self.sessions.opens_widget(token, clock.now()):
            return Caller(Role.VIEWER)
        raise Unauthorised("send `Authorization: Bearer` with the token from `reactor token`")


def bearer_token(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
