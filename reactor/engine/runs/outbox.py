"""Prompts and workflows on their way into DSH conversations.

A run stays queued until its message has arrived, so its status is the truth about that message.
A message has the same id each time that it is offered, and DSH's own log says whether it is there already.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import partial
from uuid import NAMESPACE_URL, uuid5

from executor.errors import Halt
from executor.guards.policy import Reason, Stage
from executor.outcome import Ending
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.run import Run
from reactor.store.state import Namespace, StateStore
from reactor_core import clock
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.timers import Timer, TimerQueue

_GRACE = 5.0  # The plugin needs a moment to find a daemon that has restarted.
_MAX_MISSES = 3
_WAITS = "waits for its DSH conversation to be open and idle"
_WITHDRAWALS = {
    Reason.SUPERSEDED: "a newer one took its place before the DSH conversation was free",
    Reason.CLOSED: "its DSH conversation was closed, and source.catch_up is none; retry it to send it late",
}


class DeliveryResult(StrEnum):
    """What the DSH plugin reports of a message."""

    ARRIVED = "arrived"
    ABSENT = "absent"
    NO_WORKFLOW = "no-workflow"
    TOO_OLD = "too-old"


@dataclass(frozen=True, slots=True)
class OutboxMessage:
    """A prompt or workflow for one conversation. The names of the fields are stored."""

    id: str
    session: str
    run: int
    rule: str
    work: dict[str, Json]
    perishable: bool
    """It is dropped if its conversation is closed."""
    offered: bool = False
    """It may have arrived, and only the plugin can tell."""
    withdrawn: str | None = None
    """The `Reason` for which it is no longer to be sent."""
    misses: int = 0
    receipt: str | None = None
    """Its final `DeliveryResult`."""


class Outbox:
    """The messages that wait for their conversations, oldest first in each."""

    def __init__(self, runs: RunManager, state_store: StateStore, timer_queue: TimerQueue) -> None:
        self.closed = False
        self._runs = runs
        self._state_store = state_store
        self._timer_queue = timer_queue
        self._messages: dict[str, dict[str, OutboxMessage]] = {}
        self._sessions_of_run: dict[int, set[str]] = {}
        self._open: Counter[str] = Counter()
        self._timers: dict[str, Timer] = {}
        self._wakeup = asyncio.Event()

    def restore(self) -> None:
        """Loads the stored messages. The unfinished runs must be restored first."""
        for state_map in list(self._state_store.owners(Namespace.SESSIONS).values()):
            for message in [OutboxMessage(**stored) for stored in state_map.values()]:
                self._store(message)
        for number in self._sessions_of_run.keys() - self._runs.open.keys():
            self._forget(number)
        for session in self._messages:
            self._start_closed_timer(session)

    def hand_over(self, run: Run, session: str, key: str, work: dict[str, Json]) -> str:
        """Stores the work and halts the attempt. When it goes on, the same call returns the result."""
        name = str(uuid5(NAMESPACE_URL, f"reactor:{key}"))
        message = self._messages.get(session, {}).get(name)
        if message is None:
            self._store(
                message := OutboxMessage(
                    name, session, run.number, run.rule, work, self._drops_if_closed(run)
                )
            )
        if message.receipt is None:
            raise Halt(Ending.HANDED_OFF)
        if message.receipt == DeliveryResult.NO_WORKFLOW:
            raise Repairable(
                f'neither Reactor nor the DSH conversation has a workflow or skill "{work.get("workflow")}"; '
                "run it there once, or define it with reactor_workflow"
            )
        if message.receipt == DeliveryResult.TOO_OLD:
            raise Repairable("Reactor needs DSH 0.1.2-rc.1 or later; update DSH, then retry")
        if message.receipt == DeliveryResult.ABSENT:
            raise Repairable("DSH would not start a turn for it; see that the conversation works, then retry")
        asked = f'asked to run "{work["workflow"]}"' if "workflow" in work else "delivered"
        return f"{asked} in its DSH conversation, where the answer appears"

    def hold(self, run: Run, now: float) -> None:
        """Has a run that `hand_over` halted wait until its message has arrived."""
        self._runs.hand_off(run, _WAITS, now)
        for session in self._sessions_of_run.get(run.number, ()):
            for message, other in self._waiting(session) if run.recurs else ():
                same = (other.rule, other.lane, other.entity) == (run.rule, run.lane, run.entity)
                if same and other.recurs and other.number < run.number:
                    self._withdraw(message, Reason.SUPERSEDED, now)
            self._start_closed_timer(session)
        self.wake()

    @contextmanager
    def mark_open(self, sessions: Collection[str]) -> Iterator[None]:
        """These conversations count as open meanwhile."""
        self._open.update(sessions)
        for session in sessions:
            self._timer_queue.cancel(self._timers.pop(session, None))
        try:
            yield
        finally:
            self._open -= Counter(sessions)
            for session in sessions:
                self._start_closed_timer(session)

    async def offer(self, sessions: Collection[str]) -> list[OutboxMessage]:
        """The oldest message of each conversation, once there is any. Store the offer before sending it."""
        while not self.closed:
            if messages := [message for session in sessions if (message := self._next(session))]:
                for message in messages:
                    self._store(replace(message, offered=True))
                return messages
            await self._wakeup.wait()
        return []

    def settle(self, session: str, name: str, receipt: DeliveryResult) -> None:
        """A repeated receipt, or one for a cancelled run, changes nothing."""
        message, now = self._messages.get(session, {}).get(name), clock.now()
        if message is None or not message.offered or (run := self._run_awaiting(message)) is None:
            return
        message = replace(message, offered=False, misses=message.misses + (receipt is DeliveryResult.ABSENT))
        if receipt is DeliveryResult.ABSENT and message.withdrawn:
            self._withdraw(message, Reason(message.withdrawn), now)
        elif receipt is DeliveryResult.ABSENT and message.misses < _MAX_MISSES:
            self._store(message)
        else:
            self._store(replace(message, receipt=receipt.value))
            self._runs.take_back(run, now)

    def run_changed(self, run: Run, is_new: bool) -> None:
        if run.stage is Stage.DONE:
            self._forget(run.number)

    def wake(self) -> None:
        """Wakes the callers that wait in `offer`."""
        self._wakeup.set()
        self._wakeup.clear()

    def close(self) -> None:
        self.closed = True
        self.wake()

    def _drops_if_closed(self, run: Run) -> bool:
        live = self._runs.rules.get(run.rule)
        asked_for = run.manual or run.never_skip
        return (
            live is not None and live.definition.rule.source.drops_if_conversation_closed() and not asked_for
        )

    def _run_awaiting(self, message: OutboxMessage) -> Run | None:
        run = self._runs.open.get(message.run)
        return run if run and run.stage is Stage.HANDED_OFF and message.receipt is None else None

    def _waiting(self, session: str) -> list[tuple[OutboxMessage, Run]]:
        messages = self._messages.get(session, {}).values()
        return [(message, run) for message in messages if (run := self._run_awaiting(message))]

    def _next(self, session: str) -> OutboxMessage | None:
        queues = self._runs.queues
        due = (
            message
            for message, run in self._waiting(session)
            if queues[run.rule].policy and (run.manual or not queues[run.rule].paused)
        )
        return min(due, key=lambda message: message.run, default=None)

    def _withdraw(self, message: OutboxMessage, reason: Reason, now: float) -> None:
        if message.offered:
            self._store(replace(message, withdrawn=reason.value))
        else:
            self._forget(message.run)
            self._runs.block(self._runs.open[message.run], reason, _WITHDRAWALS[reason], now)

    def _start_closed_timer(self, session: str) -> None:
        if session in self._messages and session not in self._open and session not in self._timers:
            self._timers[session] = self._timer_queue.add(
                clock.now() + _GRACE, partial(self._drop_if_closed, session)
            )

    def _drop_if_closed(self, session: str, now: float) -> None:
        del self._timers[session]
        for message, _ in self._waiting(session):
            if message.perishable:
                self._withdraw(message, Reason.CLOSED, now)

    def _store(self, message: OutboxMessage) -> None:
        self._messages.setdefault(message.session, {})[message.id] = message
        self._sessions_of_run.setdefault(message.run, set()).add(message.session)
        self._state_store.state_map(Namespace.SESSIONS, message.session).put(message.id, asdict(message))

    def _forget(self, run: int) -> None:
        for session in self._sessions_of_run.pop(run, ()):
            messages = self._messages[session]
            for message in [message for message in messages.values() if message.run == run]:
                del messages[message.id]
                self._state_store.state_map(Namespace.SESSIONS, session).remove(message.id)
            if not messages:
                del self._messages[session]
                self._state_store.discard(Namespace.SESSIONS, session)
