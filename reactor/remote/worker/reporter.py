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
from executor.transcript import TranscriptEntry
from reactor.remote.allowance import AllowanceLedger
from reactor.remote.messages import CheckpointDelta, Job, Report, pack
from reactor_core.errors import FailureClass, Repairable
from reactor_core.event import Json
from reactor_core.trace import Step

_REPORT_DELAY = 0.25  # A workflow's history is limited, so steps share a signal.
_MAX_STEPS_PER_REPORT = 40


class ReportingHost:
    """The executor's `Host` on a worker. It sends all that an attempt tells it to the daemon, as reports."""

    is_restarting = False
    """Never true on a worker, since the next attempt may go to another one."""

    def __init__(self, job: Job, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._ledger = AllowanceLedger(job.allowance)
        self._saved = job.request.checkpoint
        self._steps: list[Step] = []
        self._entries: list[TranscriptEntry] = []
        self._verifying = False
        self._number = 0
        self._sending = asyncio.Lock()
        self._unconfirmed: bytes | None = None
        self._changed = asyncio.Event()
        self._settled = asyncio.Event()

    def step(self, step: Step) -> None:
        self._steps.append(step)
        self._changed.set()

    def record(self, entry: TranscriptEntry) -> None:
        self._entries.append(entry)
        self._changed.set()

    def verifying(self) -> None:
        self._verifying = True
        self._changed.set()

    async def save(self, checkpoint: Checkpoint) -> None:
        await self.report(checkpoint)

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        while (reservation := self._ledger.reserve(input_bound, max_output, price)) is None:
            self._settled.clear()
            await self._settled.wait()
        try:
            await self.report()
        except BaseException:
            self.settle(reservation, Usage())
            raise
        return reservation

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        self._ledger.settle(reservation, usage)
        self._settled.set()
        self._changed.set()

    async def ask(self, call: dict[str, Json]) -> None:
        raise Repairable(
            f"the agent asks to use {call['tool']}, and on a worker only the built-in agent can wait for an "
            "approval; let the agent work without asking, or remove `worker` from the rule"
        )

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        raise _session_unreachable(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        if "prompt" in work or is_external(session):
            raise _session_unreachable(session)
        return None

    async def keep_reporting(self) -> None:
        while True:
            await self._changed.wait()
            await anyio.sleep(_REPORT_DELAY)
            if self._changed.is_set():
                await self.report()

    async def report(self, checkpoint: Checkpoint | None = None) -> None:
        """Returns once Temporal has stored everything that is not reported yet."""
        async with self._sending:
            await self._send_pending()
            self._unconfirmed = self._next_report(checkpoint)
            await self._send_pending()

    async def final_report(self, outcome: Outcome) -> bytes:
        """The last report, which is the activity's result."""
        await self._send_pending()
        checkpoint = None if outcome.ending is Ending.SUCCEEDED else outcome.checkpoint
        try:
            return self._next_report(checkpoint, replace(outcome, checkpoint=Checkpoint()))
        except Repairable as error:
            return self._next_report(None, failed_outcome(error))

    async def _send_pending(self) -> None:
        """Sends the full reports, and repeats a cancelled one, since each builds on the one before."""
        while self._unconfirmed or max(len(self._steps), len(self._entries)) > _MAX_STEPS_PER_REPORT:
            self._unconfirmed = self._unconfirmed or self._next_report(None)
            await self._send(self._unconfirmed)
            self._unconfirmed = None

    def _next_report(self, checkpoint: Checkpoint | None, outcome: Outcome | None = None) -> bytes:
        advance = CheckpointDelta.between(self._saved, checkpoint) if checkpoint else None
        steps, entries = (
            tuple(self._steps[:_MAX_STEPS_PER_REPORT]),
            tuple(self._entries[:_MAX_STEPS_PER_REPORT]),
        )
        data = pack(
            Report(self._number + 1, self._ledger.spent, steps, self._verifying, advance, outcome, entries)
        )
        self._number += 1
        self._saved = checkpoint or self._saved
        del self._steps[:_MAX_STEPS_PER_REPORT], self._entries[:_MAX_STEPS_PER_REPORT]
        self._changed.clear()
        return data


def failed_outcome(error: Repairable) -> Outcome:
    return Outcome(Ending.FAILED, Checkpoint(), message=str(error), failure=FailureClass.REPAIRABLE)


def _session_unreachable(session: str) -> Halt:
    advice = "remove `session` from the prompt, or `worker` from the rule"
    return Halt(Ending.PREFLIGHT, f'the session "{session}" cannot be reached from a worker; {advice}')
