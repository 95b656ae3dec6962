"""The owner's chat: it paces what is sent, reports when the service fails, and knows each message's run."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from enum import Enum, auto

import anyio
import structlog

from reactor.alerts.notice import Message
from reactor.engine.problems import ProblemKind, Problems
from reactor.messengers.base import Messenger, Outgoing
from reactor.store.state import Namespace, StateMap, StateStore
from reactor.words import safe
from reactor_core import clock
from reactor_core.environment import Environment
from reactor_core.errors import Failure, Transient

log = structlog.get_logger()
_MAX_KNOWN_MESSAGES = 1000
_MAX_PARTS = 10
_MAX_TITLE_LENGTH = 200
_OUTAGE_TIME = 300.0
"""How long a failure that may pass by itself must last to count as a problem."""
_CUT_NOTE = "\n(The rest is cut. `reactor history` lists the runs, and `reactor trace RUN` shows all.)"


class Direction(Enum):
    """Sending and receiving can each fail while the other works."""

    SENDING = auto()
    RECEIVING = auto()


class Chat:
    """Everything that goes to the messenger goes through here."""

    def __init__(
        self, messenger: Messenger, *, state_store: StateStore, problems: Problems, environment: Environment
    ) -> None:
        self.messenger = messenger
        self._state_store, self._problems, self._environment = state_store, problems, environment
        self._runs = self.state_map("runs")
        self._turn = anyio.Lock()
        self._next_at = 0.0
        self._failing_since: dict[Direction, float] = {}
        self._reported: str | None = None
        self._unfinished: tuple[Message, int] | None = None
        """A long notice whose sending failed, and how many of its parts have arrived."""

    def state_map(self, name: str) -> StateMap:
        """Stored values that hold only for this chat. They are dropped when the setting names another."""
        return self._state_store.state_map(Namespace.DAEMON, f"chat {name}", self.messenger.identity)

    def run_of(self, message_id: str) -> str | None:
        """The id of the run that a message was about."""
        return self._runs.get(message_id)

    async def send(self, message: Outgoing, run: str | None = None) -> str:
        """Returns the message's id."""
        async with self._sending():
            id = await self.messenger.send(message)
        if run:
            self._runs.put(id, run)
            if len(self._runs) > _MAX_KNOWN_MESSAGES:
                self._runs.remove(next(iter(self._runs)))
        return id

    async def replace(self, id: str, message: Outgoing) -> None:
        async with self._sending():
            await self.messenger.replace(id, message)

    async def send_notice(self, notice: Message) -> None:
        """A long one goes in parts. After a failure, another call sends only those that are missing."""
        title = safe(notice.title)[:_MAX_TITLE_LENGTH]
        text = "\n".join(safe(line.expandtabs(4)) for line in notice.text.splitlines())
        parts = split_text(text, self.messenger.max_text_size)
        first = self._unfinished[1] if self._unfinished and self._unfinished[0] == notice else 0
        for index in range(first, len(parts)):
            self._unfinished = notice, index
            count = f" ({index + 1} of {len(parts)})" if len(parts) > 1 else ""
            await self.send(Outgoing(title + count, parts[index]), notice.run)
        self._unfinished = None

    @contextmanager
    def watching(self, direction: Direction) -> Iterator[None]:
        """Keeps the list of what needs the owner in step with how the requests in the block end."""
        try:
            yield
        except Failure as failure:
            self._failed(direction, failure)
            raise
        self._failing_since.pop(direction, None)
        if not self._failing_since:
            self._reported = None
            self._problems.resolve(ProblemKind.CHAT)

    def _failed(self, direction: Direction, failure: Failure) -> None:
        now, cause = time.monotonic(), self._environment.redact(str(failure))
        log.warning("chat.failed", error=cause)
        since = self._failing_since.setdefault(direction, now)
        if failure.retry_after:
            self._next_at = max(self._next_at, now + failure.retry_after)
        if cause != self._reported and (not isinstance(failure, Transient) or now - since >= _OUTAGE_TIME):
            self._reported = cause
            text = f"the chat failed, so an approval may need `reactor approve`: {cause}"
            self._problems.report(ProblemKind.CHAT, text, clock.now())

    @asynccontextmanager
    async def _sending(self) -> AsyncIterator[None]:
        async with self._turn:
            await anyio.sleep(max(self._next_at - time.monotonic(), 0))
            try:
                with self.watching(Direction.SENDING):
                    yield
            finally:
                self._next_at = max(self._next_at, time.monotonic() + self.messenger.interval)


def split_text(text: str, size: int) -> list[str]:
    """Parts of at most `size` bytes. Each ends with a line, if one ends in its second half."""
    parts: list[str] = []
    rest = text.encode()
    while len(rest) > size:
        if len(parts) == _MAX_PARTS - 1:
            return [*parts, rest[: size - len(_CUT_NOTE)].decode(errors="ignore") + _CUT_NOTE]
        end = rest.rfind(b"\n", size // 2, size) + 1 or size
        parts.append(rest[:end].decode(errors="ignore"))
        rest = rest[len(parts[-1].encode()) :]
    return [*parts, rest.decode()]
