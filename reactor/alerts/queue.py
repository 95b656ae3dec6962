"""Notices that wait to be sent: a short, stored queue for each address and topic."""

import asyncio
from dataclasses import asdict, dataclass

from reactor.alerts.notice import Notice, Topic
from reactor.store.state import Namespace, StateStore

MOST_WAITING = 100


@dataclass(frozen=True, slots=True)
class Waiting:
    key: str
    notice: Notice
    posted: float


class Queue:
    def __init__(self, state_store: StateStore, name: str) -> None:
        self._name = name
        self._state_map = state_store.state_map(Namespace.INCIDENTS, f"queue {name}")
        self._overflows = state_store.state_map(Namespace.INCIDENTS, "left out")
        self._last = max(map(int, self._state_map), default=0)

    def __bool__(self) -> bool:
        return bool(self._state_map)

    @property
    def left_out(self) -> int:
        """How many notices made room for newer ones."""
        return int(self._overflows.get(self._name, 0))

    def add(self, notice: Notice, now: float) -> None:
        if len(self._state_map) >= MOST_WAITING:
            self._state_map.remove(next(iter(self._state_map)))
            self._overflows.put(self._name, self.left_out + 1)
        self._last += 1
        self._state_map.put(str(self._last), {"notice": asdict(notice), "posted": now})

    def waiting(self) -> list[Waiting]:
        """Oldest first."""
        return [
            Waiting(key, Notice(**stored["notice"]), stored["posted"])
            for key, stored in sorted(self._state_map.items(), key=lambda item: int(item[0]))
        ]

    def told(self, lot: list[Waiting], left_out: int) -> None:
        """Takes out what a message covered, some of which may have made room while it was being sent."""
        if counted := left_out + sum(each.key not in self._state_map for each in lot):
            self._overflows.put(self._name, self.left_out - counted)
        for each in lot:
            self.remove(each)

    def remove(self, waiting: Waiting) -> None:
        self._state_map.remove(waiting.key)
        if not self._state_map:
            self._overflows.remove(self._name)


class Mailbox:
    """It goes by the address's place in the setting, so a mended address gets what it missed."""

    def __init__(self, state_store: StateStore, number: int) -> None:
        self.number = number
        self.queues = {topic: Queue(state_store, f"{number} {topic}") for topic in Topic}
        self.arrived = asyncio.Event()


class Notifier:
    def __init__(self, state_store: StateStore, addresses: int) -> None:
        self.mailboxes = [Mailbox(state_store, number) for number in range(1, addresses + 1)]

    def post(self, topic: Topic, notice: Notice, now: float) -> None:
        """The notice joins the open transaction."""
        for mailbox in self.mailboxes:
            mailbox.queues[topic].add(notice, now)
            mailbox.arrived.set()
