"""One model request's reservation: settled once, and traced."""

import time

from executor.agents.base import Task
from executor.agents.builtin.endpoint import ModelChoice
from executor.agents.gateway.stream import ReplyStream
from executor.excerpt import excerpt, one_line
from executor.spend import Reservation, Usage
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind

_TRACED_TEXT = 2000


class Meter:
    """Of its three endings, the first that is called counts."""

    def __init__(self, task: Task, model: ModelChoice, reservation: Reservation) -> None:
        self._task = task
        self._model = model
        self._reservation = reservation
        self._started = time.time()
        self._settled = False

    def answered(self, reply: ReplyStream) -> None:
        usage = None
        if counts := reply.counts:
            usage = Usage(counts.input_tokens, counts.output_tokens, self._model.exact_cost(counts))
        result = f"calls {', '.join(reply.tools)}" if reply.tools else "answers"
        self._settle(usage, result, ok=True, said="".join(reply.text))

    def refused(self, why: str) -> None:
        """The server did no work."""
        self._settle(Usage(), why, ok=False)

    def lost(self, why: str) -> None:
        """The server may have done any amount of the work."""
        self._settle(None, why, ok=False)

    def _settle(self, usage: Usage | None, result: str, *, ok: bool, said: str = "") -> None:
        if self._settled:
            return
        self._settled = True
        host, environment = self._task.host, self._task.services.environment
        host.settle(self._reservation, usage)
        charged = usage or self._reservation
        data: dict[str, Json] = {"elapsed": time.time() - self._started, "tokens": charged.tokens}
        data |= {"input_tokens": charged.input, "output_tokens": charged.output}
        if said:
            data["output"] = excerpt(said, environment, _TRACED_TEXT)
        note = "" if usage else " (no usage reported, so the reservation is charged)"
        text = one_line(f"{self._model.name}: {result}", environment) + note
        host.step(Step(self._started, StepKind.MODEL, text, ok, data))
