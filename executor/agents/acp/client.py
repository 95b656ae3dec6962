"""Reactor's side of the Agent Client Protocol."""

import math
import re
from typing import Any

import anyio
from acp import schema

from executor.agents.base import AgentTask
from executor.agents.external.process import Abort
from executor.agents.external.session import ToolLog
from executor.agents.tool_call import ToolCall
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

_CallReport = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
_CODE_BLOCK = re.compile(r"(`{3,})\w*\n(.*)\n\1\n?", re.S)


class AcpClient:
    """Receives the agent's updates, and passes its permission requests to the owner.

    It offers the agent no files and no terminal, because those would run outside the agent's sandbox.
    """

    def __init__(self, task: AgentTask, tools: ToolLog, abort: Abort, *, counts_steps: bool) -> None:
        """Without `counts_steps`, a gateway holds the agent to `agent.max_steps`."""
        self.turn_failed = False
        """The agent has said so beside the protocol, and its last message is the error."""
        self._max_steps = task.options.max_steps if counts_steps else math.inf
        self._task = task
        self._tools = tools
        self._abort = abort
        self._in_turn = False
        self._steps = 0
        self._message = bytearray()
        self._message_id: str | None = None
        self._message_ended = False
        self._approval_lock = anyio.Lock()

    def begin_turn(self) -> None:
        """Updates before the first turn are ignored, since they only replay a loaded session's history."""
        self._in_turn, self.turn_failed = True, False
        self._message.clear()

    @property
    def last_message(self) -> str:
        return self._message.decode().strip()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if not self._in_turn:
            return
        if isinstance(update, schema.AgentMessageChunk):
            self._append_text(update)
        elif isinstance(update, schema.SessionInfoUpdate):
            match update.field_meta:
                case {"codex": {"threadStatus": {"type": "systemError"}}}:
                    self.turn_failed = self._message_ended = True
                case {"codex": {"threadStatus": {"type": "active"}}}:
                    self.turn_failed = False
        elif isinstance(update, schema.ToolCallStart) or (
            isinstance(update, schema.ToolCallProgress) and update.tool_call_id in self._tools
        ):
            self._record_call(update)
            if update.status in ("completed", "failed"):
                self._tools.finish(update.tool_call_id, ok=update.status == "completed")
            elif isinstance(update, schema.ToolCallStart):
                self._tools.start(update.tool_call_id)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        call = self._record_call(tool_call)
        once = next((option for option in options if option.kind == "allow_once"), None)
        if once is None:
            advice = "allow or forbid that tool in its own settings"
            self._abort(Repairable(f'the agent offered no way to allow "{call.tool}" just once; {advice}'))
        elif self._steps <= self._max_steps and await self._approved(call):
            allowed = schema.AllowedOutcome(outcome="selected", option_id=once.option_id)
            return schema.RequestPermissionResponse(outcome=allowed)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _approved(self, call: ToolCall) -> bool:
        redact = self._task.services.environment.redact
        question = {"tool": redact(call.tool), "arguments": redact(call.arguments or {})}
        try:
            async with self._approval_lock:
                await self._task.host.ask(question)
        except Exception as error:  # the library would only log it, and let the agent go on
            self._abort(error)
            return False
        return True

    def _append_text(self, chunk: schema.AgentMessageChunk) -> None:
        if not isinstance(chunk.content, schema.TextContentBlock):
            return
        if self._message_ended or chunk.message_id != self._message_id:
            self._message.clear()
        self._message_ended, self._message_id = False, chunk.message_id
        self._message += chunk.content.text.encode(errors="replace")
        if len(self._message) > self._task.services.limits.body_size:
            self._abort(
                Repairable("the agent's answer is longer than limits.body_size; ask for a shorter one")
            )

    def _record_call(self, report: _CallReport) -> ToolCall:
        """Each report of a call has only the fields that changed."""
        if report.tool_call_id not in self._tools:
            self._steps += 1
            self._message_ended = True
            if self._steps > (limit := self._max_steps):
                message = f"the agent was stopped after agent.max_steps ({limit}) tool calls"
                self._abort(Repairable(f"{message}; raise it, or narrow the goal"))
        call = self._tools.call(report.tool_call_id)
        call.tool = report.title or report.name or call.tool
        call.arguments = report.raw_input or call.arguments or _edits_of(report)
        match report.field_meta:
            case {"terminal_output_delta": {"data": str(more)}}:  # Codex sends a command's output only so.
                room = self._task.services.limits.body_size - len(call.output)
                call.output += more[: max(room, 0)]
            case _:
                call.output = _output_of(report) or call.output
        return call


def _edits_of(report: _CallReport) -> Json:
    """Some agents describe an edit by its diff alone."""
    diffs = (part for part in report.content or () if isinstance(part, schema.FileEditToolCallContent))
    edits = [diff.model_dump(include={"path", "old_text", "new_text"}, by_alias=False) for diff in diffs]
    return {"edits": edits} if edits else {}


def _output_of(report: _CallReport) -> str:
    blocks = (
        part.content for part in report.content or () if isinstance(part, schema.ContentToolCallContent)
    )
    text = "\n".join(_unfenced(block.text) for block in blocks if isinstance(block, schema.TextContentBlock))
    if text or report.raw_output is None:
        return text
    return report.raw_output if isinstance(report.raw_output, str) else dump(report.raw_output).decode()


def _unfenced(text: str) -> str:
    """Claude Code wraps a command's output in a Markdown code block, but a trace shows plain text."""
    block = _CODE_BLOCK.fullmatch(text)
    return block[2] if block and block[1] not in block[2] else text
