"""A conversation with an ACP agent: the handshake, a new or resumed session, and its turns."""

from typing import cast

import acp
import anyio
from acp import schema
from acp.core import ClientSideConnection
from pydantic import ValidationError

from executor.agents.acp.client import AcpClient
from executor.agents.base import AgentAnswer, AgentTask
from executor.agents.external.process import LaunchPlan, abortable, start_agent
from executor.agents.external.session import ToolLog, load_session_id, save_session_id, trace_lost_session
from executor.excerpt import EVIDENCE, excerpt, one_line
from reactor_core import clock
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.parsing.json_text import dump
from reactor_core.trace import Step, StepKind

_AUTH_REQUIRED = acp.RequestError.auth_required().code
_OVERLOADED = acp.RequestError.overloaded().code
_INTERNAL = acp.RequestError.internal_error().code
_STOP_REASONS = {
    "max_tokens": "reached its limit of tokens; raise that in its own settings, or narrow the goal",
    "max_turn_requests": "reached its limit of requests; raise that in its own settings, or narrow the goal",
    "refusal": "refused to go on; reword the goal",
    "cancelled": "cancelled its turn",
}
_CLOSE_TIMEOUT = 2


async def run_session(task: AgentTask, launch: LaunchPlan) -> AgentAnswer:
    saved_id = load_session_id(task)
    with ToolLog(task) as tools, abortable() as abort:
        async with start_agent(launch, task.services) as process:
            client = AcpClient(task, tools, abort)
            connection = acp.connect_to_agent(cast("acp.Client", client), process)
            try:
                answer = await _AcpSession(task, launch.name, connection, client).run(saved_id)
                if task.conversation:
                    await process.shut_down()
            except acp.RequestError as error:
                raise _failure(task, launch.name, error) from error
            except ValidationError as error:
                first_error = error.errors()[0]
                raise Repairable(
                    f"{launch.name} sent a {error.title} that is not ACP: {first_error['msg']}"
                ) from error
            except ConnectionError:
                raise await process.exit_failure() from None
            finally:
                with anyio.move_on_after(_CLOSE_TIMEOUT, shield=True):
                    await connection.close()
    return answer


class _AcpSession:
    def __init__(
        self, task: AgentTask, name: str, connection: ClientSideConnection, client: AcpClient
    ) -> None:
        self._task = task
        self._name = name
        self._connection = connection
        self._client = client
        self._workspace = str(task.workspace.resolve())

    async def run(self, saved_id: str | None) -> AgentAnswer:
        session_id = await self._open(saved_id)
        save_session_id(self._task, session_id)
        prompt: str | None = self._task.prompt
        while prompt is not None:
            answer = await self._ask(session_id, prompt)
            prompt = await self._task.review(answer)
        return answer

    async def _open(self, saved_id: str | None) -> str:
        handshake = await self._connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if handshake.protocol_version != acp.PROTOCOL_VERSION:
            raise Repairable(
                f"{self._name} speaks ACP version {handshake.protocol_version}, and Reactor version "
                f"{acp.PROTOCOL_VERSION}; update the older of the two"
            )
        capabilities = handshake.agent_capabilities or schema.AgentCapabilities()
        can_resume = (
            capabilities.session_capabilities is not None
            and capabilities.session_capabilities.resume is not None
        )
        if self._task.conversation and not (can_resume or capabilities.load_session):
            raise Repairable(f"{self._name} cannot take up a session again; remove the prompt's `session`")
        if saved_id:
            reopen = self._connection.resume_session if can_resume else self._connection.load_session
            try:
                await reopen(session_id=saved_id, cwd=self._workspace, mcp_servers=[])
            except acp.RequestError as error:
                if error.code in (_AUTH_REQUIRED, _OVERLOADED):  # the session itself is not lost
                    raise
                trace_lost_session(self._task, str(error))
            else:
                return saved_id
        return (await self._connection.new_session(cwd=self._workspace, mcp_servers=[])).session_id

    async def _ask(self, session_id: str, prompt: str) -> AgentAnswer:
        self._client.begin_turn()
        text = schema.TextContentBlock(type="text", text=prompt)
        reply = await self._connection.prompt(session_id=session_id, prompt=[text])
        if reply.stop_reason != "end_turn":
            raise Repairable(f"{self._name} {_STOP_REASONS[reply.stop_reason]}")
        message = self._client.last_message
        data = {"output": excerpt(message, self._task.services.environment, EVIDENCE)}
        self._task.host.step(Step(clock.now(), StepKind.MODEL, f"{self._name}: answers", True, data))
        return AgentAnswer(message)


def _failure(task: AgentTask, name: str, error: acp.RequestError) -> Failure:
    details = "" if error.data is None else dump(error.data).decode()
    message = f"{name} failed: {one_line(f'{error} {details}', task.services.environment, 500)}"
    if error.code == _AUTH_REQUIRED:
        return Repairable(
            f"{message}; sign in to the agent once by hand, or give its key in agent.env. "
            "If its login is among your hidden credentials, name that path in agent.read"
        )
    # An internal error is the protocol's 500: agents report their model's outages with it.
    return Transient(message) if error.code in (_INTERNAL, _OVERLOADED) else Repairable(message)
