"""The worker's side of one attempt: a host that reports to the daemon."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

import anyio

from executor.errors import Halt
from executor.host import Conversation, is_external
from executor.outcome import Checkpoint, Ending, Outcome
from executor.spend import Price, Reservation, Usage
from reactor.remote.allowance import Purse
from reactor.remote.messages import Advance, Job, Report, pack
from reactor_core.errors import FailureClass, Repairable
from reactor_core.event import Json
from reactor_core.trace import Step

_GATHERING_TIME = 0.25  # A workflow's history is limited, so steps share a signal.
_STEPS_A_REPORT = 40


class Reporter:
    def __init__(self, job: Job, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._purse = Purse(job.allowance)
        self._saved = job.request.checkpoint
        self._steps: list[Step] = []
        self._verifying = False
        self._number = 0
        self._sending = asyncio.Lock()
        self._unconfirmed: bytes | None = None
        self._news = asyncio.Event()
        self._settled = asyncio.Event()

    def step(self, step: Step) -> None:
        self._steps.append(step)
        self._news.set()

    def verifying(self) -> None:
        self._verifying = True
        self._news.set()

    async def save(self, checkpoint: Checkpoint) -> None:
        await self.report(checkpoint)

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        while (reservation := self._purse.reserve(input_bound, max_output, price)) is None:
            self._settled.clear()
            await self._settled.wait()
        try:
            await self.report()
        except BaseException:
            self.settle(reservation, Usage())
            raise
        return reservation

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        self._purse.settle(reservation, usage)
        self._settled.set()
        self._news.set()

    async def ask(self, call: dict[str, Json]) -> None:
        raise Repairable(
            f"the agent asks to use {call['tool']}, and on a worker only the built-in agent can wait for an "
            "approval; let the agent work without asking, or remove `worker` from the rule"
        )

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        raise _out_of_reach(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        if "prompt" in work or is_external(session):
            raise _out_of_reach(session)
        return None

    async def keep_reporting(self) -> None:
        while True:
            await self._news.wait()
            await anyio.sleep(_GATHERING_TIME)
            if self._news.is_set():
                await self.report()

    async def report(self, checkpoint: Checkpoint | None = None) -> None:
        """Returns once Temporal has stored all that there is to say."""
        async with self._sending:
            await self._catch_up()
            self._unconfirmed = self._next(checkpoint)
            await self._catch_up()

    async def conclude(self, outcome: Outcome) -> bytes:
        """The last report, which is the activity's result."""
        await self._catch_up()
        checkpoint = None if outcome.ending is Ending.SUCCEEDED else outcome.checkpoint
        try:
            return self._next(checkpoint, replace(outcome, checkpoint=Checkpoint()))
        except Repairable as error:
            return self._next(None, failed(error))

    async def _catch_up(self) -> None:
        """A report whose sender was cancelled is sent again, since each builds on the one before."""
        while self._unconfirmed or len(self._steps) > _STEPS_A_REPORT:
            self._unconfirmed = self._unconfirmed or self._next(None)
            await self._send(self._unconfirmed)
            self._unconfirmed = None

    def _next(self, checkpoint: Checkpoint | None, outcome: Outcome | None = None) -> bytes:
        advance = Advance.between(self._saved, checkpoint) if checkpoint else None
        steps = tuple(self._steps[:_STEPS_A_REPORT])
        data = pack(Report(self._number + 1, self._purse.spent, steps, self._verifying, advance, outcome))
        self._number += 1
        self._saved = checkpoint or self._saved
        del self._steps[:_STEPS_A_REPORT]
        self._news.clear()
        return data


def failed(error: Repairable) -> Outcome:
    return Outcome(Ending.FAILED, Checkpoint(), message=str(error), failure=FailureClass.REPAIRABLE)


def _out_of_reach(session: str) -> Halt:
    advice = "remove `session` from the prompt, or `worker` from the rule"
    return Halt(Ending.PREFLIGHT, f'the session "{session}" cannot be reached from a worker; {advice}')
