"""A conversation with DSH's runtime, in the JSON-RPC of its `sdk` profile.

The SDK's own client is not used: it blocks, and it starts the runtime with all of the daemon's
variables and no sandbox.
"""

from contextlib import suppress
from itertools import count
from typing import Any
from uuid import uuid4

from executor.agents.base import AgentAnswer, AgentTask
from executor.agents.dsh.launch import LOG_FOLDERS, plan_launch
from executor.agents.endpoint import ModelEndpoint
from executor.agents.external.process import AgentProcess, abortable, start_agent
from executor.agents.external.session import ToolLog, load_session_id, save_session_id, trace_lost_session
from executor.agents.external.state import state_folders
from executor.agents.gateway import Gateway, open_gateway
from executor.excerpt import one_line
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.event import Json
from reactor_core.parsing.json_text import payload_of

_TRANSIENT_ERROR_CODES = ("EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT")
_CONTINUE_PROMPT = "Your reply was cut off. Go on from where it stopped."


class _RpcError(Repairable):
    """The runtime answered a request with an error."""


async def run_session(task: AgentTask, endpoint: ModelEndpoint) -> AgentAnswer:
    saved_id = load_session_id(task)
    with ToolLog(task) as tools, abortable() as abort:
        async with (
            state_folders(task, LOG_FOLDERS) as state,
            open_gateway(task, endpoint, abort) as gateway,
            start_agent(plan_launch(task, state, gateway.url, gateway.key), task.services) as process,
        ):
            session = _DshSession(
                task, model=endpoint.model.name, process=process, gateway=gateway, tools=tools
            )
            is_resumed = await session.open(saved_id)
            prompt: str | None = task.prompt if is_resumed else task.prompt_with_recap()
            while prompt is not None:
                answer = await session.ask(prompt)
                prompt = await task.review(answer)
            await session.close()
    return answer


class _DshSession:
    """The requests that Reactor sends to one running DSH, and the events that come back."""

    def __init__(
        self, task: AgentTask, *, model: str, process: AgentProcess, gateway: Gateway, tools: ToolLog
    ) -> None:
        self._task = task
        self._model = model
        self._process = process
        self._gateway = gateway
        self._tools = tools
        self._request_ids = count(1)
        self._id = f"reactor-{uuid4().hex}"
        self._last_message = ""
        self._turn_end: dict[str, Any] = {}

    async def open(self, saved_id: str | None) -> bool:
        """Whether the saved session goes on."""
        workspace = str(self._task.workspace.resolve())
        route = {"provider": "deepseek-official", "model": self._model}
        await self._call("initialize", cwd=workspace, maxTokens=self._task.options.max_output, **route)
        if saved_id:
            try:
                await self._call("session/resume", sessionId=saved_id)
            except _RpcError as error:
                trace_lost_session(self._task, str(error))
            else:
                self._id = saved_id
                # The session's last turn may have been another rule's.
                await self._call("session/working-directory/set", sessionId=saved_id, path=workspace)
        save_session_id(self._task, self._id)
        return self._id == saved_id

    async def ask(self, prompt: str) -> AgentAnswer:
        await self._turn(prompt)
        # If a budget cut the reply short, ask again: the next reservation succeeds or reports that budget.
        while self._turn_end.get("kind") == "max-tokens" and self._gateway.limited_by_budget:
            await self._turn(_CONTINUE_PROMPT)
        if self._turn_end.get("kind") != "completed":
            raise self._failure()
        return AgentAnswer(self._last_message.strip())

    async def close(self) -> None:
        if self._task.conversation:
            with suppress(Failure):
                await self._call("shutdown")  # answered once the session is on disk

    async def _turn(self, prompt: str) -> None:
        self._last_message, self._turn_end = "", {}
        await self._call(
            "session/prompt", sessionId=self._id, contentBlocks=[{"type": "text", "text": prompt}]
        )
        await self._call("session/wait", sessionId=self._id)  # for its sub-agents too

    async def _call(self, method: str, **params: Json) -> None:
        """Sends a request, and records all events that come before its answer."""
        request_id = next(self._request_ids)
        await self._process.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        while (message := await self._process.receive()) is not None:
            match message:
                case {"method": "session.event", "params": {"sessionId": str(session), "event": event}}:
                    self._record_tool_event(session, event)
                    if session == self._id:
                        self._record_turn_event(event)
                case {"id": answered, "error": {"message": reason}} if answered == request_id:
                    raise _RpcError(f"DSH declined {method}: {self._one_line(reason)}")
                case {"id": answered, "result": _} if answered == request_id:
                    return
        raise await self._process.exit_failure()

    def _record_tool_event(self, session: str, event: Any) -> None:
        match event:
            case {
                "type": "tool/call",
                "data": {"callId": call_id, "name": str(name), "arguments": str(given)},
            }:
                call = self._tools.call(f"{session}/{call_id}")
                call.tool, call.arguments = name, payload_of(given)
                self._tools.start(f"{session}/{call_id}")
            case {"type": "tool/result", "data": {"message": {"toolCallId": call_id, **result}}}:
                # Compaction reports old results again, shortened.
                if (key := f"{session}/{call_id}") in self._tools:
                    self._tools.call(key).output = _text_of(result)
                    self._tools.finish(key, ok=not result.get("isError"))

    def _record_turn_event(self, event: Any) -> None:
        match event:
            case {"type": "assistant/message", "data": {"message": dict(message)}}:
                self._last_message = _text_of(message)
            case {"type": "turn/end", "data": {"reason": dict(reason)}}:
                self._turn_end = reason

    def _failure(self) -> Failure:
        if self._gateway.failure:
            return self._gateway.failure
        match self._turn_end:
            case {"error": {"message": detail, **error}}:
                kind = Transient if error.get("code") in _TRANSIENT_ERROR_CODES else Repairable
                return kind(f"DSH failed: {self._one_line(detail)}")
        return Repairable(f"DSH ended its turn without an answer ({self._turn_end.get('kind', 'no reason')})")

    def _one_line(self, detail: object) -> str:
        return one_line(str(detail), self._task.services.environment, 500)


def _text_of(message: dict[Any, Any]) -> str:
    return "".join(block["text"] for block in message.get("content", ()) if block.get("type") == "text")
