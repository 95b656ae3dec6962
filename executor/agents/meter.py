"""One model request's reservation: settled once, and traced."""

import time
from collections.abc import Sequence

from executor.agents.base import Task
from executor.excerpt import EVIDENCE, excerpt, one_line
from executor.spend import Reservation, Usage
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind


class Meter:
    """Of its three endings, the first that is called counts."""

    def __init__(self, task: Task, model: str, reservation: Reservation) -> None:
        self._task = task
        self._model = model
        self._reservation = reservation
        self._started = time.time()
        self._settled = False

    def answered(self, usage: Usage | None, said: str, tools: Sequence[str]) -> None:
        self._settle(usage, f"calls {', '.join(tools)}" if tools else "answers", ok=True, said=said)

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
            data["output"] = excerpt(said, environment, EVIDENCE)
        note = "" if usage else " (no usage reported, so the reservation is charged)"
        text = one_line(f"{self._model}: {result}", environment) + note
        host.step(Step(self._started, StepKind.MODEL, text, ok, data))
