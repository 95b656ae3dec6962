"""Shortens old messages without the help of a model, so that making room costs no tokens."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart

from executor.agents.token_bounds import token_estimate
from executor.excerpt import excerpt, one_line, untrusted_block
from reactor_core.redaction import Redactor

_NOTE_LENGTH = 400
_CALL_LENGTH = 120
_RESULT_LENGTH = 60
_MIN_RESULT_LENGTH = 300
_WHY_CUT = "\n[cut to fit your context; ask for less at a time]"


@dataclass(frozen=True, slots=True)
class Digest:
    """What stays of the steps that were dropped: a line for each call, and for what was said."""

    steps: int = 0
    lines: tuple[str, ...] = ()

    def extended(self, messages: Iterable[ModelMessage], environment: Redactor, room: int) -> "Digest":
        """With these messages too, in about `room` tokens. The oldest calls go first, and words last."""
        messages = list(messages)
        lines = [*self.lines, *_lines_of(messages, environment)]
        excess, dropped = sum(token_estimate(line) + 2 for line in lines) - room, set()
        # The latest lines say where the work stands, so they stay whatever their kind.
        old = range(len(lines) * 3 // 4)
        for index in sorted(
            range(len(lines)), key=lambda at: not (at in old and lines[at].startswith("called"))
        ):
            if excess <= 0:
                break
            excess -= token_estimate(lines[index]) + 2
            dropped.add(index)
        steps = self.steps + sum(isinstance(message, ModelResponse) for message in messages)
        return Digest(steps, tuple(line for index, line in enumerate(lines) if index not in dropped))

    def text(self) -> str:
        title = (
            f"Your first {self.steps} steps are done, and were removed to make room. Do not start again. "
            "Put what you must remember into your replies, or into a file in $TMPDIR."
        )
        return untrusted_block(f"{title} Notes on them:", list(self.lines)) if self.lines else title


def cut_results(results: ModelRequest, excess: int, environment: Redactor) -> ModelRequest:
    """The results of one reply, each cut by the same share, with about `excess` tokens fewer in all."""
    parts = cast("list[ToolReturnPart]", results.parts)
    total = sum(token_estimate(str(part.content)) for part in parts)
    share = max(0.0, 0.9 * (1 - excess / max(total, 1)))

    def cut(text: str) -> str:
        length = max(_MIN_RESULT_LENGTH, int(len(text) * share) - _MIN_RESULT_LENGTH // 2)
        if len(text) <= length + _MIN_RESULT_LENGTH // 2:
            return text
        return excerpt(text.removesuffix(_WHY_CUT), environment, length) + _WHY_CUT

    return replace(results, parts=[replace(part, content=cut(str(part.content))) for part in parts])


def _lines_of(messages: Iterable[ModelMessage], environment: Redactor) -> Iterator[str]:
    calls: list[str] = []
    for message in messages:
        if isinstance(message, ModelResponse):
            calls = [f"{call.tool_name} {call.args_as_json_str()}" for call in message.tool_calls]
            if message.text:
                yield f"said: {one_line(message.text, environment, _NOTE_LENGTH)}"
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                call, result = one_line(calls.pop(0), environment, _CALL_LENGTH), str(part.content)
                # A command's verdict stands at its end.
                shown = result if len(result) <= _RESULT_LENGTH else f"…{result[-_RESULT_LENGTH:]}"
                yield f"called {call} -> {' '.join(shown.split())}"
            elif isinstance(part, UserPromptPart):
                yield f"was told: {one_line(str(part.content), environment, _NOTE_LENGTH)}"
