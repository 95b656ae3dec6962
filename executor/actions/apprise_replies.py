"""Shows the HTTP replies behind a failed Apprise call, which itself reports only success or failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import requests


@dataclass(slots=True)
class LastReply:
    """The reply to the last request. It is None if no request was made, or the last one got no answer."""

    response: requests.Response | None = None


_last_reply: ContextVar[LastReply] = ContextVar("last_reply")
_send = requests.Session.send


@contextmanager
def watch_replies() -> Iterator[LastReply]:
    """Sees the requests of this thread."""
    token = _last_reply.set(last := LastReply())
    try:
        yield last
    finally:
        _last_reply.reset(token)


def _send_and_record(
    self: requests.Session, request: requests.PreparedRequest, **keys: Any
) -> requests.Response:
    last = _last_reply.get(LastReply())
    last.response = None
    last.response = _send(self, request, **keys)
    return last.response


requests.Session.send = _send_and_record  # type: ignore[method-assign]
