"""The gateway's HTTP server, which listens on the loopback address for one run."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread
from aiohttp import web

from executor.agents.base import AgentTask
from executor.agents.endpoint import ModelChoice, ModelEndpoint
from executor.agents.external.process import Abort
from executor.agents.gateway.request import MessagesRequest
from executor.agents.gateway.stream import ReplyStream
from executor.agents.meter import RequestMeter
from executor.excerpt import redacted
from executor.spend import Price, Usage
from reactor_core.errors import Failure, InvalidInput, Repairable, Transient
from reactor_core.event import Json
from reactor_core.http import NeverConnected, Reply
from reactor_core.parsing.json_text import dump, parse

_LOOPBACK = "127.0.0.1"
_ROUTE = "/v1/messages"
_PROTOCOL_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent")
_CLOSE_TIMEOUT = 0.1


class Gateway:
    """Forwards an agent's model requests, and reserves tokens for each.

    The agent gets a key for this gateway only, and never sees the provider's API key.
    """

    def __init__(
        self, task: AgentTask, endpoint: ModelEndpoint, *, price: Price | None, abort: Abort
    ) -> None:
        self.url = ""
        self.key = f"reactor-run-{secrets.token_urlsafe(24)}"
        self.limited_by_budget = False
        """The latest request was allowed less output than the agent and the rule wanted."""
        self._task = task
        self._endpoint = endpoint
        self._price = price
        self._abort = abort
        self._steps = 0
        self._closed = False
        self._in_flight: dict[anyio.CancelScope, anyio.Event] = {}

    async def handle(self, request: web.Request) -> web.StreamResponse:
        offered = request.headers.get("x-api-key", "").encode(errors="replace")
        if not hmac.compare_digest(offered, self.key.encode()):
            return _error_response(401, "this is not the run's key")
        try:
            sent = self._task.services.environment.for_model.redact(parse(await request.read()))
            model_request = MessagesRequest.validate(sent, self._endpoint.model.name)
        except InvalidInput as error:
            return _error_response(400, str(error))
        if not self._closed:
            with anyio.CancelScope() as scope:
                self._in_flight[scope] = anyio.Event()
                try:
                    return await self._reserve_and_forward(request, model_request)
                except Exception as error:  # it belongs to the run, not to the server's log
                    self._closed = True
                    self._abort(error)
                finally:
                    self._in_flight.pop(scope).set()
        return _error_response(403, "the run has ended")

    async def close(self) -> None:
        """Returns once every reservation is settled."""
        self._closed = True
        for scope in self._in_flight:
            scope.cancel()
        for settled in list(self._in_flight.values()):
            await settled.wait()

    async def _reserve_and_forward(
        self, request: web.Request, model_request: MessagesRequest
    ) -> web.StreamResponse:
        options = self._task.options
        if self._steps >= options.max_steps:
            raise Repairable(
                f"the agent was stopped at agent.max_steps ({options.max_steps}) model requests, "
                "retries and sub-agents included; raise it, or narrow the goal"
            )
        self._steps += 1
        wanted = min(model_request.max_tokens, options.max_output)
        reservation = await self._task.host.reserve(model_request.input_bound, wanted, self._price)
        self.limited_by_budget = reservation.output < wanted
        meter = RequestMeter(self._task, self._endpoint.model.name, reservation)
        try:
            return await self._forward(request, model_request.capped(reservation.output), meter)
        finally:
            meter.record_lost("no answer")

    async def _forward(self, request: web.Request, body: bytes, meter: RequestMeter) -> web.StreamResponse:
        model = self._endpoint.model
        relay = _Relay(request, model, meter)
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        headers |= {
            "x-api-key": self._endpoint.key or "",
            "content-type": "application/json",
            "accept": "text/event-stream",
            "accept-encoding": "identity",
        }
        try:
            reply = await self._task.services.http.request(
                "POST",
                self._endpoint.url.removesuffix("/v1") + _ROUTE,
                headers=headers,
                body=body,
                timeout=self._task.options.timeout,
                listener=relay.forward_chunk,
            )
        except Failure as failure:
            record = meter.record_rejected if isinstance(failure, NeverConnected) else meter.record_lost
            record(str(failure))
            problem = f"the model {model.name} did not answer: {failure}"
            if not isinstance(failure, Transient):
                raise Repairable(f"{problem} ({model.url_variable})") from failure
            return await relay.end(problem)
        if not reply.ok:
            meter.record_rejected(f"HTTP {reply.status}")
            return self._upstream_error(reply)
        if reply.headers.get("content-type", "").startswith("text/event-stream") or relay.stream.started:
            return await relay.end(f"the model {model.name} broke off its reply")
        raise Repairable(f"the model's server does not speak Anthropic Messages; check {model.url_variable}")

    def _upstream_error(self, reply: Reply) -> web.Response:
        """Passes the error on, since the agent decides on compaction by it. A quoted key is redacted."""
        headers = {name: reply.headers[name] for name in ("retry-after",) if name in reply.headers}
        text = redacted(reply.text, self._task.services.environment)
        return web.Response(status=reply.status, text=text, content_type="application/json", headers=headers)


class _Relay:
    """Hands a reply's events to the agent as they come."""

    def __init__(self, request: web.Request, model: ModelChoice, meter: RequestMeter) -> None:
        self.stream = ReplyStream()
        self._request = request
        self._model = model
        self._meter = meter
        self._response = web.StreamResponse(headers={"content-type": "text/event-stream"})

    async def forward_chunk(self, chunk: bytes) -> None:
        events = self.stream.feed(chunk)
        if self.stream.complete:
            self._settle()  # before the agent can act on the reply, or ask again
        if events and self.stream.started:
            await self._write(events)

    async def end(self, problem: str) -> web.StreamResponse:
        """Reports the problem, unless the server's own last event has come."""
        if not self.stream.ended:
            with suppress(ConnectionError):
                await self._write(b"event: error\ndata: " + dump(_error_body("api_error", problem)) + b"\n\n")
        return self._response

    def _settle(self) -> None:
        usage = None
        if counts := self.stream.counts:
            usage = Usage(counts.input_tokens, counts.output_tokens, self._model.exact_cost(counts))
        self._meter.record_reply(usage, "".join(self.stream.text), self.stream.tools)

    async def _write(self, events: bytes) -> None:
        await self._response.prepare(self._request)
        await self._response.write(events)


@asynccontextmanager
async def open_gateway(task: AgentTask, endpoint: ModelEndpoint, abort: Abort) -> AsyncIterator[Gateway]:
    """`abort` gets whatever must end the run: a spent budget, the step limit, a server of another kind."""
    price = await anyio.to_thread.run_sync(endpoint.model.price_bound)
    gateway = Gateway(task, endpoint, price=price, abort=abort)
    application = web.Application(client_max_size=task.services.limits.body_size)
    application.router.add_post(_ROUTE, gateway.handle)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_CLOSE_TIMEOUT)
    await runner.setup()
    try:
        await web.TCPSite(runner, _LOOPBACK, 0).start()
        gateway.url = f"http://{_LOOPBACK}:{runner.addresses[0][1]}"
        yield gateway
    finally:
        with anyio.CancelScope(shield=True):
            await gateway.close()
            await runner.cleanup()


def _error_body(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}


def _error_response(status: int, message: str) -> web.Response:
    return web.json_response(
        _error_body("invalid_request_error", f"Reactor's gateway: {message}"), status=status
    )
