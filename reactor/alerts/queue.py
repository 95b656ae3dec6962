"""Notices that wait to be sent: a short, stored queue for each address and topic."""

import asyncio
from dataclasses import asdict, dataclass

from reactor.alerts.notice import Notice, Topic
from reactor.store.state import Namespace, StateStore

MAX_QUEUED = 100


@dataclass(frozen=True, slots=True)
class QueuedNotice:
    """A notice in a queue, with its key there and the time when it was posted."""

    key: str
    notice: Notice
    posted: float


class NoticeQueue:
    """The stored notices of one address and topic. When it is full, the oldest notice is dropped."""

    def __init__(self, state_store: StateStore, name: str) -> None:
        self._name = name
        self._stored = state_store.state_map(Namespace.INCIDENTS, f"queue {name}")
        self._overflows = state_store.state_map(Namespace.INCIDENTS, "left out")
        self._last = max(map(int, self._stored), default=0)

    def __bool__(self) -> bool:
        return bool(self._stored)

    @property
    def left_out(self) -> int:
        """How many notices were dropped to make room for newer ones."""
        return int(self._overflows.get(self._name, 0))

    def add(self, notice: Notice, now: float) -> None:
        if len(self._stored) >= MAX_QUEUED:
            self._stored.remove(next(iter(self._stored)))
            self._overflows.put(self._name, self.left_out + 1)
        self._last += 1
        self._stored.put(str(self._last), {"notice": asdict(notice), "posted": now})

    def waiting(self) -> list[QueuedNotice]:
        """Oldest first."""
        return [
            QueuedNotice(key, Notice(**stored["notice"]), stored["posted"])
            for key, stored in sorted(self._stored.items(), key=lambda item: int(item[0]))
        ]

    def remove_sent(self, batch: list[QueuedNotice], left_out: int) -> None:
        """Removes the notices of a sent message. Some may have been dropped while it was being sent."""
        if counted := left_out + sum(each.key not in self._stored for each in batch):
            self._overflows.put(self._name, self.left_out - counted)
        for each in batch:
            self.remove(each)

    def remove(self, waiting: QueuedNotice) -> None:
        self._stored.remove(waiting.key)
        if not self._stored:
            self._overflows.remove(self._name)


class AddressQueues:
    """The queues of one address, one for each topic.

    They are stored under the address's position in the setting, so a corrected address gets what it missed.
    """

    def __init__(self, state_store: StateStore, number: int) -> None:
        self.number = number
        self.queues = {topic: NoticeQueue(state_store, f"{number} {topic}") for topic in Topic}
        self.arrived = asyncio.Event()


class Notifier:
    """Puts each notice into the queue of every address."""

    def __init__(self, state_store: StateStore, address_count: int) -> None:
        self.addresses = [AddressQueues(state_store, number) for number in range(1, address_count + 1)]

    def post(self, topic: Topic, notice: Notice, now: float) -> None:
        """The notice is stored in the next commit, together with the change that caused it."""
        for address in self.addresses:
            address.queues[topic].add(notice, now)
            address.arrived.set()
