"""JSON replies, and the status that each error gets."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from reactor.engine.events.absent_hooks import HookAbsent
from reactor.engine.events.webhooks import Unauthorised
from reactor_core.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    Overloaded,
    ReactorError,
    StorageError,
    TooLarge,
)
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = tuple[tuple[bytes, bytes], ...]

_RETRY_AFTER: Headers = ((b"retry-after", b"5"),)
_STATUSES: tuple[tuple[type[ReactorError], int, Headers], ...] = (
    (TooLarge, 413, ()),
    (InvalidInput, 400, ()),
    (Unauthorised, 401, ((b"www-authenticate", b"Bearer"),)),
    (Forbidden, 403, ()),
    (HookAbsent, 503, _RETRY_AFTER),
    (NotFound, 404, ()),
    (Conflict, 409, ()),
    (Overloaded, 429, _RETRY_AFTER),
    (StorageError, 503, _RETRY_AFTER),
)


class WebhookReply(TypedDict):
    """The answer to a delivery. `runs` is empty if no rule matched, or if the delivery came before."""

    event_id: str
    runs: list[str]
    duplicate: NotRequired[Literal[True]]


class BatchReply(TypedDict):
    """The answer to a batch of CloudEvents, with an entry for each in their order."""

    events: list[WebhookReply]


class ChallengeReply(TypedDict):
    """The answer to a sender that only tests the address. Slack asks for a `challenge`."""

    challenge: NotRequired[str]


def status_of(error: ReactorError) -> tuple[int, Headers]:
    return next(
        ((status, headers) for kind, status, headers in _STATUSES if isinstance(error, kind)), (422, ())
    )


async def reply(send: Send, status: int, value: Json, extra: Headers = ()) -> None:
    body = dump(value)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), *extra]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def reply_without_body(send: Send, extra: Headers = ()) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0"), *extra]})
    await send({"type": "http.response.body", "body": b""})


async def reply_with_error(send: Send, error: ReactorError) -> None:
    status, headers = status_of(error)
    await reply(send, status, {"error": str(error)}, headers)
