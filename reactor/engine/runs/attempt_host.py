"""The daemon's side of one attempt: its trace, checkpoints, spending and questions."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import anyio

from executor.guards.policy import Policy, Reason
from executor.host import Conversation, is_external
from executor.outcome import Checkpoint
from executor.spend import Price, Reservation, Usage
from executor.transcript import TranscriptEntry
from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.conversations import ConversationStore
from reactor.engine.runs.manager import RunManager
from reactor.engine.runs.outbox import Outbox
from reactor.engine.runs.run import Run
from reactor.store.journal import Journal
from reactor_core import clock
from reactor_core.errors import ReactorError
from reactor_core.event import Json
from reactor_core.timers import TimerQueue
from reactor_core.trace import Step


@dataclass(frozen=True, slots=True, kw_only=True)
class HostServices:
    """The parts of the daemon that all attempts share."""

    runs: RunManager
    journal: Journal
    timer_queue: TimerQueue
    conversations: ConversationStore
    outbox: Outbox
    budget_waiters: list[asyncio.Future[None]] = field(default_factory=list)
    """Attempts that wait for the reservations of others to be settled."""


class Postponed(ReactorError):
    """The attempt cannot go on for now, and nothing of it is lost. The message says what it waits for."""


class Interrupted(ReactorError):
    """The attempt ended because the machine that ran it stopped."""


class AttemptHost:
    """The executor's `Host` in the daemon. It passes what one attempt reports to the `RunManager`."""

    __slots__ = (
        *("_approved", "_ask_lock", "_held", "_policy", "_runs", "_services"),
        *("remote", "retry_delay", "run", "scope", "stop"),
    )

    def __init__(self, run: Run, policy: Policy, services: HostServices) -> None:
        self.run = run
        self.remote = False
        self.scope = anyio.CancelScope()
        self.stop: Stop | None = None
        self.retry_delay: float | None = None
        """None if no attempt may follow this one."""
        self._policy = policy
        self._services = services
        self._runs = services.runs
        self._held: list[Reservation] = []
        self._approved: anyio.Event | None = None
        self._ask_lock: asyncio.Lock | None = None

    @property
    def policy(self) -> Policy:
        """The rule's guards as they are now, so that a lowered budget applies to the next request."""
        policy = self._runs.queues[self.run.rule].policy
        return policy if policy and policy.starts_agent else self._policy

    @property
    def is_restarting(self) -> bool:
        return self.stop is None

    def interrupt(self, stop: Stop | None) -> None:
        """Cancels the attempt. With None the daemon is stopping, and the run is to be resumed."""
        self.stop = self.stop or stop
        self.scope.cancel()

    def step(self, step: Step) -> None:
        self._runs.add_step(self.run, step)

    def record(self, entry: TranscriptEntry) -> None:
        self._runs.add_to_transcript(self.run, entry)

    def set_message(self, message: str) -> None:
        self._runs.set_message(self.run, message)

    def verifying(self) -> None:
        self._runs.set_verifying(self.run)

    def close_question(self) -> None:
        self._runs.close_question(self.run)

    def save_soon(self, checkpoint: Checkpoint) -> None:
        """Puts the checkpoint into the next commit, and does not wait for that."""
        self._runs.save_checkpoint(self.run, checkpoint)

    async def save(self, checkpoint: Checkpoint) -> None:
        self.save_soon(checkpoint)
        await self.stored()

    async def stored(self) -> None:
        await self._services.journal.stored()

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        ledger, spend = self._runs.ledger, self.run.spend
        reservation = await self.acquire(
            lambda: ledger.reserve(self.policy, spend, input_bound, max_output, price, clock.now())
        )
        try:
            await self.stored()
        except BaseException:
            self.settle(reservation, Usage())
            raise
        return reservation

    async def acquire(self, try_reserve: Callable[[], Reservation | None]) -> Reservation:
        """Tries again after each settlement, until there is a reservation. It is not yet stored."""
        while (reservation := try_reserve()) is None:
            self._services.budget_waiters.append(settled := asyncio.get_running_loop().create_future())
            await settled
        self._held.append(reservation)
        self._runs.save_spend(self.run)
        return reservation

    def hold(self, reservation: Reservation) -> None:
        """Takes over a reservation that an earlier host of this attempt left unsettled."""
        self._runs.ledger.hold(self.run.rule, self.run.spend, reservation)
        self._held.append(reservation)

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        if reservation not in self._held:
            return
        self._held.remove(reservation)
        self._runs.ledger.settle(self.run.rule, self.run.spend, reservation, usage)
        self._runs.save_spend(self.run)
        waiters = self._services.budget_waiters
        for settled in waiters:
            if not settled.done():
                settled.set_result(None)
        waiters.clear()

    def close(self) -> None:
        """Charges in full each reservation that was never settled."""
        for reservation in list(self._held):
            self.settle(reservation, None)

    async def ask(self, call: dict[str, Json]) -> None:
        timer_queue = self._services.timer_queue
        self._ask_lock = self._ask_lock or asyncio.Lock()
        async with self._ask_lock:
            now = clock.now()
            expires = now + self.policy.guards.approval_timeout
            self._approved = anyio.Event()
            self._runs.ask_while_running(self.run, call, expires, now)
            late = Stop("nobody approved the agent's call in time", Reason.EXPIRED)
            timer = timer_queue.add(expires, lambda _: self.interrupt(late))
            try:
                await self._approved.wait()
                await self.stored()
            finally:
                timer_queue.cancel(timer)
                self.close_question()

    def release(self) -> None:
        """Ends the wait in `ask`: the owner has approved."""
        if self._approved:
            self._approved.set()

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        return self._services.conversations.open(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        if not is_external(session):
            return None
        result = self._services.outbox.hand_over(self.run, session, key, work)
        self._runs.mark_handed_over(self.run)
        return result
