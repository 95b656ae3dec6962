"""The provider's server, as the gateway uses it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from urllib.parse import urlencode

from aiohttp import web

from executor.agents.base import AgentTask
from executor.agents.endpoint import ModelEndpoint
from executor.agents.gateway.apis.base import Body, ModelApi
from executor.agents.imports import run_importing
from executor.excerpt import redacted
from reactor_core.errors import Failure, InvalidInput
from reactor_core.http import Reply
from reactor_core.parsing.json_text import dump, parse

_QUERY_KEYS = ("alt", "beta", "limit", "after_id", "before_id", "pageSize", "pageToken")
_REPLY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")


class Upstream:
    """Sends an agent's request on with the real key, and explains the server's errors."""

    def __init__(self, task: AgentTask, api: ModelApi, endpoint: ModelEndpoint) -> None:
        self.api = api
        self.endpoint = endpoint
        self._task = task

    async def send(
        self,
        request: web.Request,
        body: Body | None,
        listener: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> Reply:
        """With a `listener`, it asks for a stream."""
        names = ("user-agent", *self.api.headers)
        headers = {name: request.headers[name] for name in names if name in request.headers}
        headers |= self.api.key_header(self.endpoint.key) if self.endpoint.key else {}
        headers |= {
            "content-type": "application/json",
            "accept": "text/event-stream" if listener else "application/json",
            "accept-encoding": "identity",
        }
        query = urlencode({name: request.query[name] for name in _QUERY_KEYS if name in request.query})
        return await self._task.services.http.request(
            request.method,
            self.api.url(self.endpoint.url, request.path) + (query and f"?{query}"),
            headers=headers,
            body=None if body is None else dump(body),
            timeout=self._task.options.timeout,
            listener=listener,
        )

    def passed_on(self, reply: Reply) -> web.Response:
        """Errors go on too, since the agent decides on compaction by them. A quoted key is redacted."""
        headers = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
        body = reply.body if reply.ok else redacted(reply.text, self._task.services.environment).encode()
        return web.Response(status=reply.status, body=body, content_type="application/json", headers=headers)

    async def failure_of_reply(self, reply: Reply) -> Failure:
        error: Body = {"message": reply.text}
        with suppress(InvalidInput):
            match parse(reply.body):
                case {"error": dict(inner)} | [{"error": dict(inner)}] | dict(inner):
                    error = inner
        return await self.failure_of(error, reply.status, reply.headers)

    async def failure_of(
        self, error: Body, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> Failure:
        """The failure that the built-in agent would report."""

        def explain() -> Failure:
            from executor.agents.model_errors import failure_of

            categorized = self.api.categorize(status, error, headers or {})
            return failure_of(
                categorized, headers or {}, self.endpoint.model, self._task.services.environment
            )

        return await run_importing(explain)
