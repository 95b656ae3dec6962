"""The messages that the model is sent. They are redacted as they enter, and written to the transcript."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, cast

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from executor.agents.base import AgentTask
from executor.agents.builtin.attachments import Attachments
from executor.agents.builtin.compaction import Digest, cut_results
from executor.agents.builtin.media import Attachment
from executor.agents.builtin.message_size import SizeEstimator, size_bound
from executor.agents.external.session import wrong_backend_error
from executor.excerpt import excerpt
from executor.transcript import EntryKind, TranscriptEntry
from reactor_core import clock
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.json_text import parse

MAX_HISTORY_BYTES = 60_000
"""The most bytes of earlier turns that a session carries into the next."""

_MAX_CONDENSED_LENGTH = 2000
_DIGEST_SHARE = 0.3

# This module is imported in a thread. Built at its first use, the schema would hold up the event loop.
ModelMessagesTypeAdapter.rebuild()


class MessageHistory:
    """A session's earlier turns, then the current one. A turn is all the messages of one run.

    The first message of the current turn holds the goal, and is never dropped or cut.
    """

    def __init__(self, task: AgentTask) -> None:
        self._host = task.host
        self._environment = task.services.environment.for_model
        self._to_store = task.services.environment.name_plain_values
        self._from_store = task.services.environment.restore_plain_values
        history = self._from_store(task.conversation.history) if task.conversation else None
        if isinstance(history, dict):
            raise wrong_backend_error(task)
        self._earlier = [self._load(turn) for turn in cast("list[Json]", history or [])]
        self._earlier_left_out = 0
        self._turn: list[ModelMessage] = []
        self._digest = Digest()
        self.attachments = Attachments()
        self._estimator = SizeEstimator(self.attachments)
        self.call_was_started = False
        """The first of the `open_calls` has begun to run."""
        self._reply = ModelRequest.user_text_prompt(task.prompt) if task.earlier else None
        source = task.saved or task.earlier
        for entry in source.entries if source else ():
            self._replay(entry)

    @property
    def messages(self) -> list[ModelMessage]:
        earlier = (message for turn in self._earlier[self._earlier_left_out :] for message in turn)
        digest = [ModelRequest.user_text_prompt(self._digest.text())] if self._digest.steps else []
        if (
            digest
            and self._reply
            and not any(_prompt_of(each) == _prompt_of(self._reply) for each in self._turn)
        ):
            digest.append(self._reply)  # It is the task now, so it stays as the goal does.
        return [*earlier, *self._turn[:1], *digest, *self._turn[1:]]

    @property
    def last_response(self) -> ModelResponse | None:
        """The model's reply, unless something has been said after it."""
        return last if self._turn and isinstance(last := self._turn[-1], ModelResponse) else None

    @property
    def open_calls(self) -> list[ToolCallPart]:
        """The calls of the last reply that have no result yet."""
        answered = 0
        for message in reversed(self._turn):
            if isinstance(message, ModelResponse):
                return message.tool_calls[answered:]
            answered += len(message.parts)
        return []

    @property
    def has_results(self) -> bool:
        return bool(self._digest.steps) or any(map(_holds_results, self._turn))

    @property
    def has_replies(self) -> bool:
        return bool(self._digest.steps) or any(isinstance(each, ModelResponse) for each in self._turn)

    def begin_with(self, turn: Json) -> None:
        """Starts from a turn that release 0.1.0 stored when it waited for an approval."""
        self._turn = self._load(turn)
        self._record_all()

    def end_earlier_turn(self) -> bool:
        """Closes the turn that a reply answers, and records it with this run. False if there is none."""
        while self.open_calls:
            self._append_result("interrupted" if self.call_was_started else "not run")
        if self._turn:
            self._record_all()
        return bool(self._turn)

    def add_prompt(self, text: str) -> None:
        # A file's name that is not UTF-8 reaches the event as surrogates, which no SDK can send.
        text = self._environment.redact(text.encode(errors="replace").decode())
        self._turn.append(ModelRequest.user_text_prompt(text))
        self._record(EntryKind.PROMPT, text, state={}, complete=len(self._turn) == 1)

    def add_response(self, response: ModelResponse, *, keep: bool = True) -> ModelResponse:
        """Returns it as it is stored. Without `keep`, it goes only into the transcript."""
        response = cast("ModelResponse", self._redacted(response))
        data: dict[str, Json] = {"thinking": response.thinking} if response.thinking else {}
        if calls := response.tool_calls:
            data["calls"] = [{"tool": call.tool_name, "arguments": _arguments_of(call)} for call in calls]
        if keep:
            self._turn.append(response)
        state = {"messages": _dump([response])} if keep else None
        self._record(EntryKind.REPLY, response.text or "", data=data, state=state)
        return response

    def start_call(self) -> None:
        self.call_was_started = True
        self._record(EntryKind.STATE, "", state={"started": True})

    def add_result(self, text: str, *, ok: bool, attachment: Attachment | None = None) -> None:
        """Answers the first of the `open_calls`."""
        text = self._environment.redact(text)
        data: dict[str, Json] = {"tool": self.open_calls[0].tool_name, "ok": ok}
        result = self._append_result(text)
        if attachment:
            self.attachments.add(result, attachment)
        self._record(EntryKind.RESULT, text, data=data, state={})

    def detach_files(self) -> bool:
        """Puts into each file's place the result for a model that cannot take it. False if there is none."""
        if not (files := self.attachments.within(self._turn)):
            return False
        for message in self._turn:
            for part in message.parts:
                if file := self.attachments.of(part):
                    cast("ToolReturnPart", part).content = self._environment.redact(file.otherwise)
        self.attachments.clear()
        self._record_all()
        for file in files:
            self._record(EntryKind.RESULT, file.otherwise, data={"tool": "read_file", "ok": False})
        return True

    def estimate(self) -> int:
        """About how many tokens the messages are."""
        return self._estimator.of(self.messages)

    def make_room(self, *, target: int, limit: int) -> bool:
        """Drops the oldest messages until about `target` tokens are left. False if nothing can go.

        The latest step stays, and its results are cut only as far as `limit` requires.
        """
        before = size = self.estimate()
        earlier_left_out, turn, digest = self._earlier_left_out, list(self._turn), self._digest
        while size > target and self._earlier_left_out < len(self._earlier):
            size -= self._estimator.of(self._earlier[self._earlier_left_out])
            self._earlier_left_out += 1
        room = max(0, int((target - self._estimator.of(turn[:1])) * _DIGEST_SHARE))
        replies = [index for index, message in enumerate(turn) if isinstance(message, ModelResponse)]
        if size > target and len(replies) > 1:
            sizes = list(accumulate(self._estimator.of([message]) for message in turn))
            fits = (at for at in replies[1:] if sizes[0] + sizes[-1] - sizes[at - 1] + room <= target)
            kept = next(fits, replies[-1])
            self._digest = digest.extended(turn[1:kept], self._environment, room)
            del self._turn[1:kept]
        if (excess := self.estimate() - limit) > 0 and _holds_results(last := self._turn[-1]):
            self._turn[-1] = cut_results(cast("ModelRequest", last), excess, self._environment)
        if self.estimate() > limit and len(self._turn) > 1:  # The reply itself is too long.
            self._digest = self._digest.extended(self._turn[1:], self._environment, room)
            del self._turn[1:]
        shrunk = self.estimate() < before
        self._estimator.forget()
        if shrunk:
            self._record_all()
            if self._digest is not digest:
                self._record(EntryKind.PROMPT, self._digest.text())
        else:
            self._earlier_left_out, self._turn, self._digest = earlier_left_out, turn, digest
        return shrunk

    def dump_history(self) -> Json:
        """The history to store. It has only whole turns, so that every tool call keeps its result.

        If it is too large, the oldest turns are condensed. If that is not enough, they are dropped.
        """
        turns = [*self._earlier, self._turn]
        size = sum(map(size_bound, turns))
        for index, turn in enumerate(turns):
            if size > MAX_HISTORY_BYTES:
                turns[index] = self._condensed(turn)
                size -= size_bound(turn) - size_bound(turns[index])
        while size > MAX_HISTORY_BYTES:
            size -= size_bound(turns.pop(0))
        return self._to_store([_dump(turn) for turn in turns])

    def _record(self, kind: EntryKind, text: str, **fields: Any) -> None:
        if fields.get("state") is not None:
            text, fields["state"] = self._to_store(text), self._to_store(fields["state"])
        self._host.record(TranscriptEntry(time=clock.now(), kind=kind, text=text, **fields))

    def _record_all(self) -> None:
        state = {"messages": _dump(self._turn), "digest": [self._digest.steps, self._digest.lines]}
        self._record(EntryKind.STATE, "", state=state, complete=True)

    def _replay(self, entry: TranscriptEntry) -> None:
        if entry.state is None:
            return
        text, state = self._from_store([entry.text, entry.state])
        self.call_was_started = "started" in state
        if entry.kind is EntryKind.PROMPT:
            self._turn.append(self._redacted(ModelRequest.user_text_prompt(text)))
        elif entry.kind is EntryKind.RESULT:
            self._append_result(self._environment.redact(text))
        else:
            self._turn += self._load(state.get("messages", []))
            if "digest" in state:
                steps, lines = state["digest"]
                self._digest = Digest(steps, tuple(lines))

    def _append_result(self, text: str) -> ToolReturnPart:
        call, self.call_was_started = self.open_calls[0], False
        # Some servers want all results of one reply in one message.
        earlier = cast("ModelRequest", self._turn.pop()).parts if _holds_results(self._turn[-1]) else []
        result = ToolReturnPart(call.tool_name, text, call.tool_call_id)
        self._turn.append(ModelRequest([*earlier, result]))
        return result

    def _condensed(self, turn: Sequence[ModelMessage]) -> list[ModelMessage]:
        last_reply = next(message for message in reversed(turn) if isinstance(message, ModelResponse))
        prompt, answer = (
            excerpt(text, self._environment, _MAX_CONDENSED_LENGTH)
            for text in (
                _prompt_of(turn[0]),
                last_reply.text or "Nothing to report.",
            )
        )
        return [ModelRequest.user_text_prompt(prompt), ModelResponse([TextPart(answer)])]

    def _load(self, turn: Json) -> list[ModelMessage]:
        return [self._redacted(message) for message in ModelMessagesTypeAdapter.validate_python(turn)]

    def _redacted(self, message: ModelMessage) -> ModelMessage:
        parts = []
        for part in cast("Sequence[Any]", message.parts):
            field = "args" if isinstance(part, ToolCallPart) else "content"
            value = getattr(part, field, None)
            clean = self._environment.redact(value)
            parts.append(part if clean is value else replace(part, **{field: clean}))
        return cast("ModelMessage", replace(cast("Any", message), parts=parts))


def _prompt_of(message: ModelMessage) -> str:
    return str(getattr(message.parts[0], "content", "")) if message.parts else ""


def _holds_results(message: ModelMessage) -> bool:
    return any(isinstance(part, ToolReturnPart) for part in message.parts)


def _arguments_of(call: ToolCallPart) -> Json:
    try:
        return parse(call.args) if isinstance(call.args, str) else call.args
    except InvalidInput:
        return call.args


def _dump(messages: list[ModelMessage]) -> Json:
    return cast("Json", ModelMessagesTypeAdapter.dump_python(messages, mode="json"))
