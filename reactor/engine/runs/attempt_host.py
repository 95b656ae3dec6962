"""The daemon's side of one attempt: its trace, checkpoints, spending and questions."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import anyio

from executor.guards.policy import Policy, Reason
from executor.host import Conversation, is_external
from executor.outcome import Checkpoint
from executor.spend import Price, Reservation, Usage
from reactor.engine.runs.conversations import ConversationStore
from reactor.engine.runs.manager import Core
from reactor.engine.runs.outbox import Outbox
from reactor.engine.runs.run import Run
from reactor.store.journal import Journal
from reactor.store.records import Status
from reactor_core.errors import ReactorError
from reactor_core.event import Json
from reactor_core.trace import Step


@dataclass(frozen=True, slots=True)
class Surroundings:
    core: Core
    journal: Journal
    sessions: ConversationStore
    outbox: Outbox
    settlement: list[asyncio.Future[None]] = field(default_factory=list)
    """Attempts that wait for the reservations of others to be settled."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Why an attempt was cut short."""

    message: str
    reason: Reason | None = None


class Postponed(ReactorError):
    """The attempt cannot go on for now, and nothing of it is lost. The message says what it waits for."""


class Interrupted(ReactorError):
    """The attempt ended with the machine that was doing it."""


class AttemptHost:
    __slots__ = (
        "_around",
        "_asking",
        "_held",
        "_policy",
        "answer",
        "may_retry",
        "remote",
        "run",
        "scope",
        "stop",
    )

    def __init__(self, run: Run, policy: Policy, around: Surroundings) -> None:
        self.run = run
        self.remote = False
        self.scope = anyio.CancelScope()
        self.stop: Stop | None = None
        self.answer: anyio.Event | None = None
        """Set by the owner's approval, while the attempt waits in `ask`."""
        self._policy = policy
        self.may_retry = False
        self._around = around
        self._held: list[Reservation] = []
        self._asking: asyncio.Lock | None = None

    @property
    def policy(self) -> Policy:
        """A budget that is lowered holds from the next request on."""
        policy = self._around.core.dispatcher.gates[self.run.rule].policy
        return policy if policy and policy.starts_agent else self._policy

    def interrupt(self, stop: Stop | None) -> None:
        """With None the daemon is stopping, and the run is to be resumed."""
        self.stop = self.stop or stop
        self.scope.cancel()

    def step(self, step: Step) -> None:
        self._around.core.recorder.step(self.run, step)

    def say(self, message: str) -> None:
        self.run.message = message
        self._around.core.recorder.changed(self.run)

    def verifying(self) -> None:
        self._around.core.recorder.move(self.run, Status.VERIFYING)

    def keep(self, checkpoint: Checkpoint) -> None:
        if self.run.cargo:
            self.run.cargo.checkpoint = checkpoint
        self.run.afresh = False
        recorder = self._around.core.recorder
        recorder.keep_part(self.run, "checkpoint", checkpoint)
        recorder.changed(self.run)

    async def save(self, checkpoint: Checkpoint) -> None:
        self.keep(checkpoint)
        await self.stored()

    async def stored(self) -> None:
        await self._around.journal.stored()

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        ledger, spend = self._around.core.ledger, self.run.spend
        reservation = await self.acquire(
            lambda: ledger.reserve(self.policy, spend, input_bound, max_output, price, time.time())
        )
        try:
            await self.stored()
        except BaseException:
            self.settle(reservation, Usage())
            raise
        return reservation

    async def acquire(self, take: Callable[[], Reservation | None]) -> Reservation:
        """Tries again after each settlement, until `take` gives a reservation. It is not yet stored."""
        while (reservation := take()) is None:
            self._around.settlement.append(settled := asyncio.get_running_loop().create_future())
            await settled
        self._held.append(reservation)
        self._around.core.recorder.changed(self.run)
        return reservation

    def hold(self, reservation: Reservation) -> None:
        """Takes over a reservation that an earlier host of this attempt left unsettled."""
        self._around.core.ledger.hold(self.run.rule, self.run.spend, reservation)
        self._held.append(reservation)

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        if reservation not in self._held:
            return
        self._held.remove(reservation)
        core, waiting = self._around.core, self._around.settlement
        core.ledger.settle(self.run.rule, self.run.spend, reservation, usage)
        core.recorder.changed(self.run)
        for settled in waiting:
            if not settled.done():
                settled.set_result(None)
        waiting.clear()

    def close(self) -> None:
        """What was never settled costs its reservation."""
        for reservation in list(self._held):
            self.settle(reservation, None)

    async def ask(self, call: dict[str, Json]) -> None:
        core, run = self._around.core, self.run
        self._asking = self._asking or asyncio.Lock()
        async with self._asking:
            now = time.time()
            run.asks, run.due = [call], now + self.policy.guards.approval_timeout
            self.answer = anyio.Event()
            core.ask(run, now)
            late = Stop("nobody approved the agent's call in time", Reason.EXPIRED)
            timer = core.timer_queue.add(run.due, lambda _: self.interrupt(late))
            try:
                await self.answer.wait()
                await self._around.journal.stored()
            finally:
                core.timer_queue.cancel(timer)
                run.asks = self.answer = None
                if run.status is Status.AWAITING_APPROVAL:
                    core.recorder.move(run, Status.RUNNING)

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        return self._around.sessions.conversation(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        if not is_external(session):
            return None
        word = self._around.outbox.hand_over(self.run, session, key, work)
        self.run.handed_over = True
        return word
