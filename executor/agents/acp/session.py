"""A conversation with an ACP agent: the handshake, a new or resumed session, and its turns."""

import time
from typing import cast

import acp
import anyio
from acp import schema
from acp.core import ClientSideConnection
from pydantic import ValidationError

from executor.agents.acp.client import Client
from executor.agents.base import Answer, Task
from executor.agents.external.abort import abortable
from executor.agents.external.lasting import recall_session, remember_session, trace_lost_session
from executor.agents.external.process import Launch, start_agent
from executor.agents.external.tool_log import ToolLog
from executor.excerpt import EVIDENCE, excerpt, one_line
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.parsing.json_text import dump
from reactor_core.trace import Step, StepKind

_SIGN_IN = acp.RequestError.auth_required().code
_OVERLOADED = acp.RequestError.overloaded().code
_INTERNAL = acp.RequestError.internal_error().code
_UNFINISHED = {
    "max_tokens": "reached its limit of tokens; raise that in its own settings, or narrow the goal",
    "max_turn_requests": "reached its limit of requests; raise that in its own settings, or narrow the goal",
    "refusal": "refused to go on; reword the goal",
    "cancelled": "cancelled its turn",
}
_CLOSING_TIME = 2


async def converse(task: Task, launch: Launch) -> Answer:
    known = recall_session(task)
    with ToolLog(task) as tools, abortable() as abort:
        async with start_agent(launch, task.services) as process:
            client = Client(task, tools, abort)
            connection = acp.connect_to_agent(cast("acp.Client", client), process)
            try:
                answer = await _Session(task, launch.name, connection, client).run(known)
                if task.conversation:
                    await process.let_finish()
            except acp.RequestError as error:
                raise _failure(task, launch.name, error) from error
            except ValidationError as error:
                fault = error.errors()[0]
                raise Repairable(
                    f"{launch.name} sent a {error.title} that is not ACP: {fault['msg']}"
                ) from error
            except ConnectionError:
                raise await process.why_silent() from None
            finally:
                with anyio.move_on_after(_CLOSING_TIME, shield=True):
                    await connection.close()
    return answer


class _Session:
    def __init__(self, task: Task, name: str, connection: ClientSideConnection, client: Client) -> None:
        self._task = task
        self._name = name
        self._connection = connection
        self._client = client
        self._workspace = str(task.workspace.resolve())

    async def run(self, known: str | None) -> Answer:
        session_id = await self._open(known)
        remember_session(self._task, session_id)
        prompt: str | None = self._task.prompt
        while prompt is not None:
            answer = await self._ask(session_id, prompt)
            prompt = await self._task.review(answer)
        return answer

    async def _open(self, known: str | None) -> str:
        greeting = await self._connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise Repairable(
                f"{self._name} speaks ACP version {greeting.protocol_version}, and Reactor version "
                f"{acp.PROTOCOL_VERSION}; update the older of the two"
            )
        able = greeting.agent_capabilities or schema.AgentCapabilities()
        resumes = able.session_capabilities is not None and able.session_capabilities.resume is not None
        if self._task.conversation and not (resumes or able.load_session):
            raise Repairable(f"{self._name} cannot take up a session again; remove the prompt's `session`")
        if known:
            reopen = self._connection.resume_session if resumes else self._connection.load_session
            try:
                await reopen(session_id=known, cwd=self._workspace, mcp_servers=[])
            except acp.RequestError as error:
                if error.code in (_SIGN_IN, _OVERLOADED):  # the session itself is sound
                    raise
                trace_lost_session(self._task, str(error))
            else:
                return known
        return (await self._connection.new_session(cwd=self._workspace, mcp_servers=[])).session_id

    async def _ask(self, session_id: str, prompt: str) -> Answer:
        self._client.begin_turn()
        text = schema.TextContentBlock(type="text", text=prompt)
        reply = await self._connection.prompt(session_id=session_id, prompt=[text])
        if reply.stop_reason != "end_turn":
            raise Repairable(f"{self._name} {_UNFINISHED[reply.stop_reason]}")
        said = self._client.last_message
        data = {"output": excerpt(said, self._task.services.environment, EVIDENCE)}
        self._task.host.step(Step(time.time(), StepKind.MODEL, f"{self._name}: answers", True, data))
        return Answer(said)


def _failure(task: Task, name: str, error: acp.RequestError) -> Failure:
    details = "" if error.data is None else dump(error.data).decode()
    message = f"{name} failed: {one_line(f'{error} {details}', task.services.environment, 500)}"
    if error.code == _SIGN_IN:
        return Repairable(f"{message}; sign in to the agent once by hand, or give its key in agent.env")
    # An internal error is the protocol's 500: agents report their model's outages with it.
    return Transient(message) if error.code in (_INTERNAL, _OVERLOADED) else Repairable(message)
