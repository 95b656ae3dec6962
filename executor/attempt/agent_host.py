"""What a back end may ask of the attempt that runs it."""

from contextlib import AbstractAsyncContextManager

from executor.attempt.state import AttemptState
from executor.host import Conversation
from executor.outcome import Checkpoint
from executor.spend import Price, Reservation, Usage
from executor.transcript import TranscriptEntry
from reactor_core.event import Json
from reactor_core.timeouts import Timeout
from reactor_core.trace import Step


class AgentHost:
    """The host as a back end sees it. A third party's back end cannot put a secret in the trace."""

    def __init__(self, state: AttemptState, timeout: Timeout) -> None:
        self._state = state
        self._host = state.host
        self._timeout = timeout

    @property
    def is_restarting(self) -> bool:
        return self._host.is_restarting

    def step(self, step: Step) -> None:
        tracer = self._state.tracer
        self._host.step(step._replace(text=tracer.line(step.text), data=tracer.details(step.data)))

    def record(self, entry: TranscriptEntry) -> None:
        self._state.tracer.record(entry)

    async def reserve(self, input_bound: int, max_output: int, price: Price | None) -> Reservation:
        reservation = await self._host.reserve(input_bound, max_output, price)
        self._state.asked_model = True
        return reservation

    async def ask(self, call: dict[str, Json]) -> None:
        self._state.workspace.give_up_turn()
        with self._timeout.paused():
            await self._host.ask(self._state.compiled.services.environment.redact(call))

    def settle(self, reservation: Reservation, usage: Usage | None) -> None:
        self._host.settle(reservation, usage)

    def verifying(self) -> None:
        self._host.verifying()

    async def save(self, checkpoint: Checkpoint) -> None:
        await self._host.save(checkpoint)

    def conversation(self, session: str) -> AbstractAsyncContextManager[Conversation]:
        return self._host.conversation(session)

    async def hand_over(self, session: str, key: str, work: dict[str, Json]) -> str | None:
        return await self._host.hand_over(session, key, work)
