"""Settles the token reservation of one model request, and adds the request to the trace."""

from collections.abc import Sequence

from executor.agents.base import AgentTask
from executor.excerpt import EVIDENCE, excerpt, one_line
from executor.host import running_step
from executor.spend import Reservation, Usage
from reactor_core import clock
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind


class RequestMeter:
    """Records how one model request ended. Only the first call of a `record_` method has an effect."""

    def __init__(self, task: AgentTask, model: str, reservation: Reservation) -> None:
        self._task = task
        self._model = model
        self._reservation = reservation
        self._started = clock.now()
        self._settled = False
        task.host.step(running_step(self._started, StepKind.MODEL, f"{model}: is asked"))

    def record_reply(self, usage: Usage | None, output: str, tools: Sequence[str]) -> None:
        self._settle(usage, f"calls {', '.join(tools)}" if tools else "answers", ok=True, output=output)

    def record_rejected(self, reason: str) -> None:
        """The server did no work, so nothing is charged."""
        self._settle(Usage(), reason, ok=False)

    def record_lost(self, reason: str) -> None:
        """The server may have done any part of the work, so the whole reservation is charged."""
        self._settle(None, reason, ok=False)

    def _settle(self, usage: Usage | None, result: str, *, ok: bool, output: str = "") -> None:
        if self._settled:
            return
        self._settled = True
        host, environment = self._task.host, self._task.services.environment
        host.settle(self._reservation, usage)
        charged = usage or self._reservation
        data: dict[str, Json] = {"elapsed": clock.now() - self._started, "tokens": charged.tokens}
        data |= {"input_tokens": charged.input, "output_tokens": charged.output}
        if output:
            data["output"] = excerpt(output, environment, EVIDENCE)
        note = "" if usage else " (no usage reported, so the reservation is charged)"
        text = one_line(f"{self._model}: {result}", environment) + note
        host.step(Step(self._started, StepKind.MODEL, text, ok, data))
