"""Counts the usage that an ACP agent reports, when its requests do not pass through a gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from acp.connection import StreamEvent

from executor.agents.base import AgentTask
from executor.excerpt import EVIDENCE, excerpt
from executor.spend import FREE, Usage
from reactor_core.event import Json
from reactor_core.trace import StepKind


class ReportedUsage:
    """Charges each turn when it ends. A spent budget stops the next turn, but none that is under way."""

    def __init__(self, task: AgentTask, name: str) -> None:
        self.answer: str | None = None
        """For the trace. The caller sets it when a turn has succeeded."""
        self._task = task
        self._name = name
        self._counts: dict[str, Any] = {}
        self._context = 0
        self._session_cost = 0.0
        self.charged_cost = 0.0
        """The part of the session's cost that earlier turns have paid."""

    def observe(self, event: StreamEvent) -> None:
        """Reads raw messages, since the library drops the `usage` of a prompt's result."""
        match event.message:
            case {"result": {"stopReason": _, "usage": dict(counts)}}:
                self._counts = counts
            case {"params": {"update": {"sessionUpdate": "usage_update", **update}}}:
                self._context = max(self._context, int(_amount(update.get("used"))))
                match update.get("cost"):
                    case {"amount": amount, "currency": "USD"}:
                        self._session_cost = _amount(amount)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        reservation = await self._task.host.reserve(0, 0, FREE)
        self.answer, self._counts, self._context = None, {}, 0
        self.charged_cost = self._session_cost = self._session_cost or self.charged_cost
        try:
            yield
        finally:
            usage = self._usage()
            self.charged_cost = self._session_cost
            self._task.host.settle(reservation, usage)
            self._trace(usage)

    def _usage(self) -> Usage:
        read, written, total = (
            int(_amount(self._counts.get(f"{kind}Tokens"))) for kind in ("input", "output", "total")
        )
        # Some agents leave cached tokens out of the input. A turn that broke off has read its context.
        tokens = max(total, read + written) or self._context
        cost = self._session_cost - self.charged_cost
        return Usage(tokens - written, written, self._session_cost if cost < 0 else cost)

    def _trace(self, usage: Usage) -> None:
        data: dict[str, Json] = {}
        text = f"{self._name}: {'stops' if self.answer is None else 'answers'}"
        if self.answer is not None:
            data["output"] = excerpt(self.answer, self._task.services.environment, EVIDENCE)
        if usage.tokens or usage.cost:
            data |= {"tokens": usage.tokens, "input_tokens": usage.input, "output_tokens": usage.output}
            text += " (its own count of tokens, so budgets are not a hard cap)"
        elif self.answer is not None:
            text += " (it reported no usage, so budgets do not count this)"
        if data:
            self._task.trace(StepKind.MODEL, text, ok=self.answer is not None, **data)


def _amount(value: object) -> float:
    """An agent must not be able to give budget back, or to overflow an account."""
    return float(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0
