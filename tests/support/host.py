"""A `Host` that records what an attempt tells it, with a simple token allowance."""

import asyncio
import copy
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace

from pydantic import TypeAdapter

from executor.spend import BudgetSpent, Reservation
from executor.transcript import TranscriptEntry

_ENTRY = TypeAdapter(TranscriptEntry)


class RecordedConversation:
    def __init__(self, history=None):
        self.history = history

    def replace(self, history):
        self.history = history


class RecordingHost:
    is_restarting = False

    def __init__(self, allowance=10_000_000, *, per_run=True, outside_sessions=()):
        self.allowance = allowance
        self.per_run = per_run
        """Which kind of budget the allowance stands for."""
        self.outside_sessions = set(outside_sessions)
        """Sessions whose work `hand_over` takes."""
        self.steps = []
        self.running = []
        """The steps that told of a start."""
        self.transcript = []
        """That of the run which started last."""
        self._transcripts = defaultdict(list)
        self.verifications = 0
        self.saved = []
        """Every checkpoint."""
        self.saved_histories = []
        """All sessions' histories as they stood at each checkpoint."""
        self.reservations = []
        self.unsettled = []
        self.usages = []
        """One for each settled reservation; None where it was charged in full."""
        self.spent = 0
        self.asked = []
        self.approval = asyncio.Event()
        """Clear it to make `ask` wait."""
        self.approval.set()
        self.handed_over = []
        self.conversations = defaultdict(RecordedConversation)
        self._turns = defaultdict(asyncio.Lock)

    def steps_of(self, kind):
        return [step for step in self.steps if step.kind == kind]

    def step(self, step):
        (self.running if step.data.get("running") else self.steps).append(step)

    def record(self, entry):
        self.transcript.append(_ENTRY.validate_json(_ENTRY.dump_json(entry)))

    def with_conversation(self, request):
        """The request as the daemon gives it to an attempt that goes on."""
        entries = self._transcripts[request.key or request.run_id]
        self.transcript = entries
        if not request.checkpoint.has_conversation:
            return request
        start = max(at for at, entry in enumerate(entries) if entry.complete)
        return replace(
            request, conversation=tuple(each for each in entries[start:] if each.state is not None)
        )

    def verifying(self):
        self.verifications += 1

    async def save(self, checkpoint):
        self.saved.append(copy.deepcopy(checkpoint))
        self.saved_histories.append({name: held.history for name, held in self.conversations.items()})

    async def reserve(self, input_bound, max_output, price):
        left = self.allowance - self.spent - sum(held.tokens for held in self.unsettled) - input_bound
        if left < 1:
            budget = "tokens_per_run" if self.per_run else "tokens_per_day"
            raise BudgetSpent(f"{budget} ({self.allowance}) is spent", per_run=self.per_run)
        reservation = Reservation(input_bound, min(max_output, left), price, "2027-01-02")
        self.reservations.append(reservation)
        self.unsettled.append(reservation)
        return reservation

    def settle(self, reservation, usage):
        self.unsettled.remove(reservation)
        self.usages.append(usage)
        self.spent += reservation.tokens if usage is None else usage.tokens

    async def ask(self, call):
        self.asked.append(call)
        await self.approval.wait()

    @asynccontextmanager
    async def conversation(self, session):
        async with self._turns[session]:
            yield self.conversations[session]

    async def hand_over(self, session, key, work):
        if session not in self.outside_sessions:
            return None
        self.handed_over.append((session, key, work))
        return f"handed to {session}"
