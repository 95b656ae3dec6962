"""Notices that wait to be sent: a short, stored queue for each address and topic."""

import asyncio
from dataclasses import asdict, dataclass

from reactor.alerts.notice import Notice, Topic
from reactor.store.shelves import Shelf, Shelves

MOST_WAITING = 100


@dataclass(frozen=True, slots=True)
class Waiting:
    key: str
    notice: Notice
    posted: float


class Queue:
    def __init__(self, shelves: Shelves, name: str) -> None:
        self._name = name
        self._drawer = shelves.drawer(Shelf.INCIDENTS, f"queue {name}")
        self._overflows = shelves.drawer(Shelf.INCIDENTS, "left out")
        self._last = max(map(int, self._drawer), default=0)

    def __bool__(self) -> bool:
        return bool(self._drawer)

    @property
    def left_out(self) -> int:
        """How many notices made room for newer ones."""
        return int(self._overflows.get(self._name, 0))

    def add(self, notice: Notice, now: float) -> None:
        if len(self._drawer) >= MOST_WAITING:
            self._drawer.remove(next(iter(self._drawer)))
            self._overflows.put(self._name, self.left_out + 1)
        self._last += 1
        self._drawer.put(str(self._last), {"notice": asdict(notice), "posted": now})

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        return [
            Waiting(key, Notice(**stored["notice"]), stored["posted"])
            for key, stored in sorted(self._drawer.items(), key=lambda item: int(item[0]))
        ]

    def told(self, lot: list[Waiting], left_out: int) -> None:
        """Takes out what a message covered, some of which may have made room while it was being sent."""
        if counted := left_out + sum(each.key not in self._drawer for each in lot):
            self._overflows.put(self._name, self.left_out - counted)
        for each in lot:
            self.remove(each)

    def remove(self, waiting: Waiting) -> None:
        self._drawer.remove(waiting.key)
        if not self._drawer:
            self._overflows.remove(self._name)


class Mailbox:
    """It goes by the address's place in the setting, so a mended address gets what it missed."""

    def __init__(self, shelves: Shelves, number: int) -> None:
        self.number = number
        self.queues = {topic: Queue(shelves, f"{number} {topic}") for topic in Topic}
        self.arrived = asyncio.Event()


class Notifier:
    def __init__(self, shelves: Shelves, addresses: int) -> None:
        self.mailboxes = [Mailbox(shelves, number) for number in range(1, addresses + 1)]

    def post(self, topic: Topic, notice: Notice, now: float) -> None:
        """The notice joins the open transaction."""
        for mailbox in self.mailboxes:
            mailbox.queues[topic].add(notice, now)
            mailbox.arrived.set()
