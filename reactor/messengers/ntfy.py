"""A topic on an ntfy server. A button publishes its code to a second topic, which the daemon reads.

Whoever can read the first topic can press its buttons. So it must be closed to strangers, and a button holds
nothing but a code for one answer.
"""

import re
import time
from collections import deque
from hashlib import sha256
from secrets import token_hex
from typing import Self

import anyio
from pydantic import Field, model_validator

from reactor.messengers.base import REQUEST_TIMEOUT, Incoming, Messenger, Outgoing, Press
from reactor_core.config import Config
from reactor_core.errors import InvalidInput, Repairable, Transient
from reactor_core.event import Json
from reactor_core.http import Reply, failure_for_status
from reactor_core.http.reply import Listener
from reactor_core.parsing.json_text import dump, undump
from reactor_core.services import Services

# It has no place for a password or a query, since the server's address goes into the buttons.
_URL = re.compile(r"(?P<server>https?://[^\s@?#]+)/(?P<topic>[\w-]{1,64})/?", re.ASCII)
_MIN_PUBLIC_NAME_LENGTH = 24
_MAX_ANSWERS_PREFIX = 39  # A topic's name has at most 64 characters.
_STREAM_TIME = 100.0  # After this, a new connection replaces one that may have died unnoticed.
_MAX_REFUSALS_PER_HOUR = 10
_LOW_PRIORITY, _DEFAULT_PRIORITY, _HIGH_PRIORITY = 2, 3, 4
_DENIED = (401, 403)
_PROBE = "probe"
"""What `check` writes to the topic for answers. A daemon that listens must not take it for a press."""


class NtfyConfig(Config):
    """The keys of `chat: {kind: ntfy}`."""

    url: str = Field(repr=False)
    token: str | None = Field(None, repr=False)
    public_topic: bool = False
    """The owner accepts that the topic's name is all that keeps strangers out."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (parts := _URL.fullmatch(self.url)):
            raise InvalidInput("url: write it like https://ntfy.example.com/TOPIC, with no password or query")
        if self.public_topic and len(parts["topic"]) < _MIN_PUBLIC_NAME_LENGTH:
            raise InvalidInput(
                f"the name of a public topic is its password, so give it {_MIN_PUBLIC_NAME_LENGTH} or more "
                "random characters; `openssl rand -hex 16` makes such a name"
            )
        return self


class Ntfy(Messenger):
    """The messenger for ntfy. It sends nothing to a topic that strangers can read, unless that is allowed."""

    name = "ntfy"
    # ntfy takes 4,096 bytes, but cuts a push to 4,000 with its title and buttons.
    max_text_size = 2900

    def __init__(self, config: NtfyConfig, services: Services) -> None:
        self._server, _, self._topic = config.url.rstrip("/").rpartition("/")
        self._is_public, self._http = config.public_topic, services.http
        self._authorization = {"authorization": f"Bearer {config.token}"} if config.token else {}
        for secret in filter(None, (config.token, self._topic if config.public_topic else None)):
            services.environment.protect(secret)
        # Anyone may write to the topic for answers, so only the readers of the messages learn its name.
        digest = sha256(f"{config.url} {config.token}".encode()).hexdigest()
        self._answers = f"{self._topic[:_MAX_ANSWERS_PREFIX]}-answers-{digest[:16]}"
        self.identity = f"ntfy {digest[16:32]}"
        self._refusal_times: deque[float] = deque(maxlen=_MAX_REFUSALS_PER_HOUR)

    async def check(self) -> None:
        _require_ok(await self._get(f"{self._topic}/auth", self._authorization), "use the topic")
        await self._require_closed_topic()
        _require_ok(await self._get(f"{self._answers}/auth", self._authorization), self._read_answers)
        # As a button does it: without the token.
        headers = {"cache": "no", "firebase": "no"}
        reply = await self._http.request(
            "POST",
            f"{self._server}/{self._answers}",
            headers=headers,
            body=_PROBE.encode(),
            timeout=REQUEST_TIMEOUT,
        )
        if reply.status in _DENIED:
            raise Repairable(
                "ntfy would refuse a press of a button; on its server, run "
                f"`ntfy access everyone '{self._answers_pattern}' write-only`"
            )
        _require_ok(reply, "write answers")

    async def send(self, message: Outgoing) -> str:
        await self._publish(
            id := token_hex(12), message, _HIGH_PRIORITY if message.buttons else _DEFAULT_PRIORITY
        )
        return id

    async def replace(self, id: str, message: Outgoing) -> None:
        await self._publish(id, message, _LOW_PRIORITY)

    async def receive(self, cursor: str | None, *, wait: bool) -> list[Incoming]:
        received, arrived = bytearray(), list[Incoming]()

        async def read(chunk: bytes) -> None:
            received.extend(chunk)
            arrived.extend(_presses(received))
            if arrived and wait:
                scope.cancel()

        path = f"{self._answers}/json?since={cursor or 'all'}{'' if wait else '&poll=1'}"
        with anyio.move_on_after(_STREAM_TIME if wait else None) as scope:
            timeout = REQUEST_TIMEOUT + (_STREAM_TIME if wait else 0)
            _require_ok(await self._get(path, self._authorization, timeout, read), self._read_answers)
        if wait and not received:
            raise Transient("ntfy does not answer")
        return arrived

    async def acknowledge(self, press: Press, text: str, *, refused: bool) -> None:
        """ntfy can only send another message, which counts against the day's limit."""
        now, times = time.monotonic(), self._refusal_times
        if refused and (len(times) < _MAX_REFUSALS_PER_HOUR or now - times[0] > 3600):
            times.append(now)
            await self.send(Outgoing("Reactor: that button did nothing", text))

    @property
    def _answers_pattern(self) -> str:
        return f"{self._answers.rpartition('-')[0]}-*"

    @property
    def _read_answers(self) -> str:
        return f"read the topics {self._answers_pattern}"

    async def _require_closed_topic(self) -> None:
        if self._is_public:
            return
        reply = await self._get(f"{self._topic}/auth", {})
        if reply.ok:
            raise Repairable(
                "anyone can read the ntfy topic and could press its buttons, so nothing is sent to it; "
                "close it to all but your user, or give it a long random name and set chat.public_topic: true"
            )
        if reply.status not in _DENIED:
            _require_ok(reply, "use the topic")

    async def _publish(self, id: str, message: Outgoing, priority: int) -> None:
        await self._require_closed_topic()
        url = f"{self._server}/{self._answers}"
        fields: dict[str, Json] = {
            "topic": self._topic,
            "sequence_id": id,
            "title": message.title,
            "message": message.text,
            "priority": priority,
            "actions": [
                {"action": "http", "label": label, "url": url, "method": "POST", "body": code, "clear": True}
                for label, code in message.buttons.items()
            ],
        }
        reply = await self._http.request(
            "POST",
            f"{self._server}/",
            headers=self._authorization,
            body=dump(fields),
            timeout=REQUEST_TIMEOUT,
        )
        _require_ok(reply, "write to the topic")

    async def _get(
        self,
        path: str,
        headers: dict[str, str],
        timeout: float = REQUEST_TIMEOUT,
        listener: Listener | None = None,
    ) -> Reply:
        url = f"{self._server}/{path}"
        return await self._http.request("GET", url, headers=headers, timeout=timeout, listener=listener)


def _presses(received: bytearray) -> list[Incoming]:
    """Takes the whole lines out of the buffer. A line break stays, as a sign that the server answered."""
    end = max(received.rfind(b"\n"), 0)
    lines = bytes(received[:end]).split(b"\n")
    del received[:end]
    try:
        return [
            Incoming(event["id"], Press(event["id"], event.get("message", ""), "ntfy"))
            for event in map(undump, filter(None, lines))
            if event["event"] == "message" and event.get("message") != _PROBE
        ]
    except (ValueError, LookupError, TypeError):
        raise Repairable("the server does not answer as ntfy does; check chat.url") from None


def _require_ok(reply: Reply, access: str) -> None:
    if reply.status in _DENIED:
        raise Repairable(f"ntfy answered {reply.status}; check chat.token, and that its user may {access}")
    if not reply.ok:
        advice = "its limit of requests or messages is reached" if reply.status == 429 else "check chat.url"
        raise failure_for_status(reply.status, f"ntfy answered {reply.status}; {advice}", reply.headers)
