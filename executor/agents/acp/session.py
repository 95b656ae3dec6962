"""A conversation with an ACP agent: the handshake, a new or resumed session, and its turns."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import acp
import anyio
from acp import schema
from pydantic import ValidationError

from executor.agents.acp.client import AcpClient
from executor.agents.acp.failures import AUTH_REQUIRED, OVERLOADED, FailureReader
from executor.agents.acp.usage import ReportedUsage
from executor.agents.base import AgentAnswer, AgentTask
from executor.agents.external.process import Abort, AgentProcess, LaunchPlan, abortable, start_agent
from executor.agents.external.session import (
    ToolLog,
    has_named_session,
    load_session_cost,
    load_session_id,
    save_session_id,
    trace_lost_session,
)
from reactor_core.errors import Repairable
from reactor_core.timeouts import Timeout

if TYPE_CHECKING:
    from executor.agents.gateway import Gateway

_STOP_REASONS = {
    "max_tokens": "reached its limit of tokens; raise that in its own settings, or narrow the goal",
    "max_turn_requests": "reached its limit of requests; raise that in its own settings, or narrow the goal",
    "refusal": "refused to go on; reword the goal",
    "cancelled": "cancelled its turn",
}
_CLOSE_TIMEOUT = 2


async def run_session(
    task: AgentTask,
    launch: LaunchPlan,
    *,
    sign_in: str,
    gateway: "Gateway | None" = None,
    start_timeout: float = math.inf,
) -> AgentAnswer:
    """`sign_in` says what to do if the agent's login is refused."""
    saved_id = load_session_id(task)
    failures = FailureReader(launch.name, sign_in, task.services.environment)
    with ToolLog(task) as tools, abortable() as abort:
        async with start_agent(launch, task.services) as process:
            session = _AcpSession(task, process, tools=tools, abort=abort, failures=failures, gateway=gateway)
            try:
                answer = await session.run(saved_id, start_timeout)
                if session.can_reopen:
                    await process.shut_down()
            except acp.RequestError as error:
                raise (gateway and gateway.failure) or failures.of_error(error) from error
            except ValidationError as error:
                first_error = error.errors()[0]
                raise Repairable(
                    f"{launch.name} sent a {error.title} that is not ACP: {first_error['msg']}"
                ) from error
            except ConnectionError:
                raise (gateway and gateway.failure) or await process.exit_failure() from None
            finally:
                with anyio.move_on_after(_CLOSE_TIMEOUT, shield=True):
                    await session.close()
    return answer


class _AcpSession:
    """The requests that Reactor sends to one running agent."""

    def __init__(
        self,
        task: AgentTask,
        process: AgentProcess,
        *,
        tools: ToolLog,
        abort: Abort,
        failures: FailureReader,
        gateway: "Gateway | None",
    ) -> None:
        self.can_reopen = False
        self._task = task
        self._name = process.name
        self._failures = failures
        self._gateway = gateway
        self._usage = ReportedUsage(task, process.name)
        self._client = AcpClient(task, tools, abort, counts_steps=gateway is None)
        observers = [] if gateway else [self._usage.observe]
        self._connection = acp.connect_to_agent(
            cast("acp.Client", self._client), process, observers=observers
        )
        self._workspace = str(task.workspace.resolve())

    async def close(self) -> None:
        await self._connection.close()

    async def run(self, saved_id: str | None, start_timeout: float) -> AgentAnswer:
        try:
            async with Timeout(start_timeout):
                session_id = await self._open(saved_id)
        except TimeoutError:
            raise self._failures.of_slow_start(start_timeout) from None
        if session_id == saved_id:
            self._usage.charged_cost = load_session_cost(self._task)
        save_session_id(self._task, session_id, cost=self._usage.charged_cost)
        prompt: str | None = self._task.prompt if session_id == saved_id else self._task.prompt_with_recap()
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
        self.can_reopen = bool(can_resume or capabilities.load_session)
        if has_named_session(self._task) and not self.can_reopen:
            raise Repairable(f"{self._name} cannot take up a session again; remove the prompt's `session`")
        if saved_id and not self.can_reopen:
            trace_lost_session(self._task, "it keeps no sessions")
        elif saved_id:
            reopen = self._connection.resume_session if can_resume else self._connection.load_session
            try:
                await reopen(session_id=saved_id, cwd=self._workspace, mcp_servers=[])
            except acp.RequestError as error:
                if error.code in (AUTH_REQUIRED, OVERLOADED):  # the session itself is not lost
                    raise
                trace_lost_session(self._task, str(error))
            else:
                return saved_id
        session_id = (await self._connection.new_session(cwd=self._workspace, mcp_servers=[])).session_id
        # Or the agent would ask a model for a title, and leave that out of the usage that it reports.
        if capabilities.session_capabilities and capabilities.session_capabilities.title:
            with suppress(acp.RequestError):
                await self._connection.set_session_title(session_id=session_id, title="Reactor")
        return session_id

    async def _ask(self, session_id: str, prompt: str) -> AgentAnswer:
        if self._gateway:
            return AgentAnswer(await self._turn(session_id, prompt))
        try:
            async with self._usage.turn():
                self._usage.answer = message = await self._turn(session_id, prompt)
        finally:
            save_session_id(self._task, session_id, cost=self._usage.charged_cost)
        return AgentAnswer(message)

    async def _turn(self, session_id: str, prompt: str) -> str:
        self._client.begin_turn()
        text = schema.TextContentBlock(type="text", text=prompt)
        reply = await self._connection.prompt(session_id=session_id, prompt=[text])
        if self._gateway and self._gateway.failure:
            raise self._gateway.failure
        if self._client.turn_failed:
            raise self._failures.of_failed_turn(self._client.last_message)
        if reply.stop_reason != "end_turn":
            raise Repairable(f"{self._name} {_STOP_REASONS[reply.stop_reason]}")
        return self._client.last_message
