"""Sends the queued notices of one address, at a limited rate. An address that is down delays no other."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import accumulate

import anyio
import structlog

from reactor.alerts.approval_text import ApprovalWriter
from reactor.alerts.notice import Message, Notice, Topic, compose, shown_notices
from reactor.alerts.queue import AddressQueues, QueuedNotice
from reactor.engine.runs.manager import RunManager
from reactor.store.journal import Journal
from reactor.store.records import Status
from reactor_core import clock
from reactor_core.environment import Environment
from reactor_core.errors import Failure

log = structlog.get_logger()
_BATCH_DELAY = 0.25  # Notices with one cause arrive within this, and so go as one message.
_COMMIT_TIMEOUT = 1.0
_MAX_NOTICE_AGE = 86400.0
_MAX_SENT_SINGLY = 3
_MAX_ANSWERS_LENGTH = 20_000  # Characters.
_MAX_APPROVALS_SIZE = 3600  # Bytes, for all in one message.
_MIN_APPROVAL_SIZE = 1000
_RATE_WINDOW = 3600.0
_FIRST_PAUSE = 30.0
_FLOOD_SIZE = 10  # After a message with more notices than this, more are likely on their way.
_FIRST_RETRY_DELAY, _MAX_RETRY_DELAY = 1.0, 600.0
# For each topic: how many messages an hour go without a pause, and the longest pause between the rest.
_RATE_LIMITS = {
    Topic.DISK: (10, 900.0),
    Topic.APPROVALS: (5, 900.0),
    Topic.INCIDENTS: (10, 900.0),
    Topic.ANSWERS: (30, 60.0),
}


class SendRate:
    """Decides when the next message of a topic may be sent. It reads no clock."""

    def __init__(self, topic: Topic) -> None:
        self.next_at = 0.0
        self._without_pause, self._max_pause = _RATE_LIMITS[topic]
        self._sent: deque[float] = deque()
        self._retry_delay = _FIRST_RETRY_DELAY

    def remaining(self, now: float) -> int:
        """How many more messages may go without a pause. It is negative once more than that have gone."""
        while self._sent and self._sent[0] <= now - _RATE_WINDOW:
            self._sent.popleft()
        return self._without_pause - len(self._sent)

    def sent(self, now: float, notices: int = 1) -> None:
        self._sent.append(now)
        self._retry_delay = _FIRST_RETRY_DELAY
        remaining = self.remaining(now)
        pause = min(_FIRST_PAUSE * 2 ** max(-remaining, 0), self._max_pause)
        self.next_at = now if remaining > 0 and notices <= _FLOOD_SIZE else now + pause

    def failed(self, now: float) -> None:
        self.next_at = now + self._retry_delay
        self._retry_delay = min(2 * self._retry_delay, _MAX_RETRY_DELAY)


class NoticeSender:
    """The task that turns the queued notices of one address into messages, and sends them."""

    def __init__(
        self,
        *,
        send: Callable[[Message], Awaitable[None]],
        address: AddressQueues,
        runs: RunManager,
        journal: Journal,
        environment: Environment,
        approval_writer: ApprovalWriter,
        site: Callable[[], str],
    ) -> None:
        self._runs = runs
        self._journal = journal
        self._environment = environment
        self._site = site
        self._address = address
        self._send = send
        self._approval_writer = approval_writer
        self._rates = {topic: SendRate(topic) for topic in Topic}

    async def run(self) -> None:
        while True:
            await self._await_work()
            await anyio.sleep(_BATCH_DELAY)
            for topic, queue in self._address.queues.items():
                if queue and self._rates[topic].next_at <= time.monotonic():
                    await self._deliver(topic)

    async def _await_work(self) -> None:
        queues = self._address.queues
        due = min((rate.next_at for topic, rate in self._rates.items() if queues[topic]), default=None)
        with anyio.move_on_after(None if due is None else due - time.monotonic()):
            await self._address.arrived.wait()
        self._address.arrived.clear()

    async def _deliver(self, topic: Topic) -> None:
        rate, queue = self._rates[topic], self._address.queues[topic]
        batch = _next_batch(topic, self._drop_outdated(topic), rate.remaining(time.monotonic()))
        left_out = queue.left_out
        if not batch or not (topic is Topic.DISK or await self._is_stored()):
            return
        shown = shown_notices(topic, [each.notice for each in batch])
        size = max(_MAX_APPROVALS_SIZE // len(shown), _MIN_APPROVAL_SIZE)
        redact = self._environment.redact
        try:
            written = [await self._with_text(notice, size) for notice in shown]
            if not (notices := list(filter(None, written))):
                return
            message = compose(topic, notices, left_out + len(batch) - len(shown), self._site())
            await self._send(Message(redact(message.title), redact(message.text), message.run))
        except Exception as error:  # A fault in one message must not end the daemon.
            log.warning("notice.failed", address=self._address.number, error=redact(str(error)))
            rate.failed(time.monotonic())
            if isinstance(error, Failure) and error.retry_after:
                for each in self._rates.values():
                    each.next_at = max(each.next_at, time.monotonic() + error.retry_after)
            return
        rate.sent(time.monotonic(), len(batch))
        queue.remove_sent(batch, left_out)
        log.info("notice.sent", address=self._address.number, title=redact(message.title))

    async def _with_text(self, notice: Notice, size: int) -> Notice | None:
        """None if it asks a question that has just been answered."""
        if not notice.asking:
            return notice
        if (run := self._runs.open.get(notice.asking)) is None or run.status is not Status.AWAITING_APPROVAL:
            return None
        words = await self._approval_writer.describe(run, size)
        return replace(notice, title=words.title, text=words.text)

    def _drop_outdated(self, topic: Topic) -> list[QueuedNotice]:
        """Drops notices that are too old or ask an answered question, and returns the rest."""
        queue, runs = self._address.queues[topic], self._runs.open
        for each in queue.waiting():
            if clock.now() - each.posted > _MAX_NOTICE_AGE:
                log.error("notice.dropped", address=self._address.number, title=each.notice.title)
                queue.remove(each)
            elif (number := each.notice.asking) and not (
                number in runs and runs[number].status is Status.AWAITING_APPROVAL
            ):
                queue.remove(each)
        return queue.waiting()

    async def _is_stored(self) -> bool:
        """A message must not report something that a crash could still undo."""
        if not self._journal.problem:
            with anyio.move_on_after(_COMMIT_TIMEOUT):
                await self._journal.stored()
                return True
        return False


def _next_batch(topic: Topic, waiting: list[QueuedNotice], remaining: int) -> list[QueuedNotice]:
    """The notices that go into the next message."""
    if len(waiting) <= min(_MAX_SENT_SINGLY, remaining):
        return waiting[:1]
    if topic is not Topic.ANSWERS:
        return waiting
    sizes = accumulate(len(each.notice.text) for each in waiting)
    return waiting[: max(1, sum(size <= _MAX_ANSWERS_LENGTH for size in sizes))]
