"""Calls the daemon of a home. It imports little, so that a command answers quickly."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from reactor.home import Home, TokenKind
from reactor_core.errors import NotFound, ReactorError
from reactor_core.parsing.json_text import dump

_TIMEOUT = 300.0


class DaemonUnreachable(ReactorError):
    """No daemon is running, or it does not answer."""


class RequestRefused(ReactorError):
    """The daemon answered with an error. `reply` is its JSON."""

    def __init__(self, status: int, reply: dict[str, Any]) -> None:
        super().__init__(reply.get("error", f"the daemon answered {status}"))
        self.status = status
        self.reply = reply


class Client:
    """A blocking HTTP client with one of the home's tokens. `session` and `folder` say who is calling."""

    def __init__(
        self,
        home: Home,
        kind: TokenKind = TokenKind.OWNER,
        session: str | None = None,
        folder: Path | None = None,
    ) -> None:
        if (url := home.daemon_url()) is None:
            raise DaemonUnreachable(f"no daemon is running on {home.path}; start one with `reactor serve`")
        self.url = url
        self._headers = {"Authorization": f"Bearer {home.token(kind)}"}
        caller = {"Reactor-Session": session, "Reactor-Folder": folder}
        self._headers |= {name: quote(os.fsencode(value)) for name, value in caller.items() if value}

    def call(
        self, method: str, *path: str, query: Mapping[str, object] | None = None, body: object = None
    ) -> Any:
        """`path` is the parts after /api. A body of bytes goes as it is, any other as JSON."""
        data = body if body is None or isinstance(body, bytes) else dump(body)
        with closing(self._open(method, path, query, data)) as response:
            return self._read(response)

    def updates(self, **query: object) -> Iterator[dict[str, Any]]:
        """The daemon's event stream, until the daemon stops. The first update is `ready`."""
        with closing(self._open("GET", ("events",), query, None)) as response:
            try:
                yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
            except (OSError, HTTPException) as error:
                raise self._unreachable(error) from None

    def _open(
        self, method: str, path: tuple[str, ...], query: Mapping[str, object] | None, data: bytes | None
    ) -> HTTPResponse:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        target = (
            "/".join(["/api", *map(_segment, path)]) + "?" * bool(given) + urlencode(given, errors="replace")
        )
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=_TIMEOUT)
        try:
            # The daemon refuses too large a body before it has all of it, and its answer says so.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, target, data, {**self._headers, "Connection": "close"})
            response = connection.getresponse()
        except (OSError, HTTPException) as error:
            raise self._unreachable(error) from None
        if response.status >= 400:
            with closing(response):
                raise RequestRefused(response.status, self._read(response))
        return response

    def _read(self, response: HTTPResponse) -> Any:
        try:
            return json.load(response)
        except (OSError, HTTPException) as error:
            raise self._unreachable(error) from None
        except ValueError:
            raise RequestRefused(response.status, {"error": "the daemon failed; its log says why"}) from None

    def _unreachable(self, error: Exception) -> DaemonUnreachable:
        return DaemonUnreachable(f"the daemon at {self.url} does not answer: {error}")


def _segment(part: str) -> str:
    """One quoted part of a path. A slash is refused, since the server decodes a path before it routes."""
    if not part or "/" in part:
        raise NotFound(f'"{part}" is not the name of a rule or run; `reactor list` shows the rules')
    return quote(part, errors="replace")
