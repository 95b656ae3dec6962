"""Sends the waiting notices of one address. An address that is down delays no other."""

import time
from itertools import accumulate
from typing import TYPE_CHECKING

import anyio
import structlog

from executor.actions.notify import send
from reactor.alerts.notice import Topic, compose
from reactor.alerts.pace import Pace
from reactor.alerts.queue import Mailbox, Waiting
from reactor.store.records import Status

if TYPE_CHECKING:
    from reactor.runtime import Runtime

log = structlog.get_logger()
_GATHER = 0.25  # Notices with one cause arrive within this, and so go as one message.
_COMMIT_PATIENCE = 1.0
_GIVE_UP = 86400.0
_SENT_SINGLY = 3
_ANSWERS_A_MESSAGE = 20_000  # Characters.


class Sender:
    def __init__(self, runtime: "Runtime", mailbox: Mailbox, url: str) -> None:
        self._runtime = runtime
        self._mailbox = mailbox
        self._url = url
        self._paces = {topic: Pace(topic) for topic in Topic}

    async def run(self) -> None:
        while True:
            await self._await_work()
            await anyio.sleep(_GATHER)
            for topic, queue in self._mailbox.queues.items():
                if queue and self._paces[topic].next_at <= time.monotonic():
                    await self._deliver(topic)

    async def _await_work(self) -> None:
        queues = self._mailbox.queues
        due = min((pace.next_at for topic, pace in self._paces.items() if queues[topic]), default=None)
        with anyio.move_on_after(None if due is None else due - time.monotonic()):
            await self._mailbox.arrived.wait()
        self._mailbox.arrived.clear()

    async def _deliver(self, topic: Topic) -> None:
        runtime, pace, queue = self._runtime, self._paces[topic], self._mailbox.queues[topic]
        lot = _lot(topic, self._current(topic), pace.spare(time.monotonic()))
        left_out = queue.left_out
        if not lot or not (topic is Topic.DISK or await self._is_stored()):
            return
        message = compose(topic, [each.notice for each in lot], left_out, runtime.settings.site(runtime.url))
        redact = runtime.services.environment.redact
        try:
            await send([self._url], redact(message.title), redact(message.text))
        except Exception as error:  # Apprise has a hundred services; none may end the daemon.
            log.warning("notice.failed", address=self._mailbox.number, error=redact(str(error)))
            pace.failed(time.monotonic())
            return
        pace.sent(time.monotonic(), len(lot))
        queue.told(lot, left_out)
        log.info("notice.sent", address=self._mailbox.number, title=redact(message.title))

    def _current(self, topic: Topic) -> list[Waiting]:
        """Drops what is too old, and questions that have been answered."""
        queue, runs = self._mailbox.queues[topic], self._runtime.runs.open
        for each in queue.waiting():
            if time.time() - each.posted > _GIVE_UP:
                log.error("notice.dropped", address=self._mailbox.number, title=each.notice.title)
                queue.remove(each)
            elif (number := each.notice.asking) and not (
                number in runs and runs[number].status is Status.AWAITING_APPROVAL
            ):
                queue.remove(each)
        return queue.waiting()

    async def _is_stored(self) -> bool:
        """A message must not tell of something that a crash could still take back."""
        journal = self._runtime.journal
        if not journal.problem:
            with anyio.move_on_after(_COMMIT_PATIENCE):
                await journal.stored()
                return True
        return False


def _lot(topic: Topic, waiting: list[Waiting], spare: int) -> list[Waiting]:
    """The notices of the next message."""
    if len(waiting) <= min(_SENT_SINGLY, spare):
        return waiting[:1]
    if topic is not Topic.ANSWERS:
        return waiting
    sizes = accumulate(len(each.notice.text) for each in waiting)
    return waiting[: max(1, sum(size <= _ANSWERS_A_MESSAGE for size in sizes))]
