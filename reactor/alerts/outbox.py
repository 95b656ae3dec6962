"""Notices that wait to be sent: a short, stored queue for each address and topic."""

import asyncio
from dataclasses import asdict, dataclass

from reactor.alerts.notice import Notice, Topic
from reactor.store.shelves import Drawer, Shelf, Shelves

MOST_WAITING = 100
_QUEUE = "queue "


@dataclass(frozen=True, slots=True)
class Waiting:
    key: str
    notice: Notice
    posted: float
    displaced: int
    """How many older notices made room for it."""


class Queue:
    def __init__(self, drawer: Drawer) -> None:
        self._drawer = drawer
        self._last = max(map(int, drawer), default=0)

    def __bool__(self) -> bool:
        return bool(self._drawer)

    def add(self, notice: Notice, now: float) -> None:
        displaced = 0
        if len(self._drawer) >= MOST_WAITING:
            oldest = next(iter(self._drawer))
            displaced = 1 + self._drawer[oldest]["displaced"]
            self._drawer.remove(oldest)
        self._last += 1
        self._drawer.put(str(self._last), {"notice": asdict(notice), "posted": now, "displaced": displaced})

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        return [
            Waiting(key, Notice(**stored["notice"]), stored["posted"], stored["displaced"])
            for key, stored in sorted(self._drawer.items(), key=lambda item: int(item[0]))
        ]

    def remove(self, waiting: Waiting) -> None:
        self._drawer.remove(waiting.key)


class Mailbox:
    """It goes by the address's place in the setting, so a mended address gets what it missed."""

    def __init__(self, shelves: Shelves, number: int) -> None:
        self.number = number
        self.queues = {
            topic: Queue(shelves.drawer(Shelf.INCIDENTS, f"{_QUEUE}{number} {topic}")) for topic in Topic
        }
        self.arrived = asyncio.Event()


class Outbox:
    def __init__(self, shelves: Shelves, addresses: int) -> None:
        self.mailboxes = [Mailbox(shelves, number) for number in range(1, addresses + 1)]

    def post(self, topic: Topic, notice: Notice, now: float) -> None:
        """The notice joins the open transaction."""
        for mailbox in self.mailboxes:
            mailbox.queues[topic].add(notice, now)
            mailbox.arrived.set()
