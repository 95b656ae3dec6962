"""Carries the SDK's messages to a server. Each transport can say why its connection ended."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import cast
from urllib.request import getproxies_environment

import anyio
import httpx
import httpx2
from anyio.to_thread import run_sync
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from executor.agents.external.process import AgentProcess, LaunchPlan, start_agent
from executor.agents.mcp.launch import McpLaunch
from executor.errors import cause_of
from reactor_core.errors import Failure, Transient
from reactor_core.http import failure_for_status
from reactor_core.http.address import Address
from reactor_core.services import Services


class McpTransport(ABC):
    """The way to one server."""

    def __init__(self, launch: McpLaunch, services: Services) -> None:
        self.name = f'the MCP server "{launch.name}"'
        self._launch = launch
        self._services = services

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[TransportStreams]: ...

    @abstractmethod
    def failure(self, error: BaseException) -> Failure | None:
        """What this error of the SDK comes from, if the connection is at fault."""


class StdioTransport(McpTransport):
    """Starts the program through Reactor's own runner, which ends it even if the daemon is killed."""

    _exit: Failure | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        launch = self._launch
        launch.cwd.mkdir(mode=0o700, parents=True, exist_ok=True)
        plan = LaunchPlan(name=self.name, argv=launch.argv, cwd=launch.cwd, env=launch.env, sandbox=None)
        to_sdk, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_sdk = anyio.create_memory_object_stream[SessionMessage]()

        async def read(process: AgentProcess) -> None:
            with to_sdk, suppress(anyio.BrokenResourceError):
                while (message := await process.receive()) is not None:
                    with suppress(ValueError):  # a log line in JSON
                        await to_sdk.send(SessionMessage(jsonrpc_message_adapter.validate_python(message)))
                self._exit = await process.exit_failure()

        async def write(process: AgentProcess) -> None:
            async for each in from_sdk:
                await process.send(each.message.model_dump(mode="json", by_alias=True, exclude_unset=True))

        with to_sdk, incoming, outgoing, from_sdk:
            async with start_agent(plan, self._services) as process, anyio.create_task_group() as tasks:
                tasks.start_soon(read, process)
                tasks.start_soon(write, process)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    def failure(self, error: BaseException) -> Failure | None:
        return self._exit


class HttpTransport(McpTransport):
    """Streamable HTTP, with the daemon's proxy, certificates and limit on the size of a reply."""

    _refusal: Failure | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        launch, address = self._launch, Address.parse(self._launch.url)
        client = httpx2.AsyncClient(
            headers={**launch.headers, "accept-encoding": "identity"},
            timeout=None,  # Each call has the rule's own.
            verify=await run_sync(httpx.create_ssl_context),
            proxy=address.proxy(getproxies_environment()),
            trust_env=False,
            event_hooks={"response": [self._on_response]},
        )
        size = self._services.limits.body_size
        connecting = streamable_http_client(
            launch.url, http_client=client, max_sse_event_size=size, keep_open_on_network_error=True
        )
        async with client, connecting as streams:
            yield streams

    def failure(self, error: BaseException) -> Failure | None:
        cause = cause_of(error)
        if isinstance(network := cause.__cause__ or cause, httpx2.RequestError):
            # The library's messages for these hold no URL.
            reason = str(network) or "the connection broke"
            return Transient(f"{self.name} at {Address.parse(self._launch.url).name} failed: {reason}")
        return self._refusal

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        status, self._refusal = response.status_code, None
        if status >= 401:  # With 400, the server's own words say more.
            hint = {401: "headers", 403: "headers", 404: "url", 405: "url"}.get(status)
            fix = f"; check agent.mcp.{self._launch.name}.{hint}" if hint else ""
            self._refusal = failure_for_status(status, f"{self.name} answered HTTP {status}{fix}")
        response.stream = _BoundedStream(cast(httpx2.AsyncByteStream, response.stream), self._services)


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, services: Services) -> None:
        self._stream = stream
        self._limit = services.limits.body_size

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._limit:
                raise httpx2.ReadError(f"its reply is over limits.body_size ({self._limit.human_readable()})")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
