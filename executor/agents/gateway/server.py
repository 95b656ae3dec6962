"""Forwards one run's model requests, each inside a reservation, with a key that the agent never sees."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread
from aiohttp import web

from executor.agents.base import Task
from executor.agents.endpoint import Endpoint, ModelChoice
from executor.agents.external.abort import Abort
from executor.agents.gateway.request import ModelRequest
from executor.agents.gateway.stream import ReplyStream
from executor.agents.meter import Meter
from executor.excerpt import redacted
from executor.spend import Price, Usage
from reactor_core.errors import Failure, InvalidInput, Repairable, Transient
from reactor_core.event import Json
from reactor_core.http import NeverConnected, Reply
from reactor_core.parsing.json_text import dump, parse

_LOOPBACK = "127.0.0.1"
_ROUTE = "/v1/messages"
_PROTOCOL_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent")
_CLOSING_TIME = 0.1


class Gateway:
    def __init__(self, task: Task, endpoint: Endpoint, price: Price | None, abort: Abort) -> None:
        self.url = ""
        self.key = f"reactor-run-{secrets.token_urlsafe(24)}"
        self.short_of_budget = False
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
            return _refusal(401, "this is not the run's key")
        try:
            sent = self._task.services.environment.redact(parse(await request.read()))
            asked = ModelRequest.check(sent, self._endpoint.model.name)
        except InvalidInput as error:
            return _refusal(400, str(error))
        if not self._closed:
            with anyio.CancelScope() as scope:
                self._in_flight[scope] = anyio.Event()
                try:
                    return await self._meter(request, asked)
                except Exception as error:  # it belongs to the run, not to the server's log
                    self._closed = True
                    self._abort(error)
                finally:
                    self._in_flight.pop(scope).set()
        return _refusal(403, "the run has ended")

    async def close(self) -> None:
        """Returns once every reservation is settled."""
        self._closed = True
        for scope in self._in_flight:
            scope.cancel()
        for settled in list(self._in_flight.values()):
            await settled.wait()

    async def _meter(self, request: web.Request, asked: ModelRequest) -> web.StreamResponse:
        options = self._task.options
        if self._steps >= options.max_steps:
            raise Repairable(
                f"the agent was stopped at agent.max_steps ({options.max_steps}) model requests, "
                "retries and sub-agents included; raise it, or narrow the goal"
            )
        self._steps += 1
        wanted = min(asked.max_tokens, options.max_output)
        reservation = await self._task.host.reserve(asked.input_bound, wanted, self._price)
        self.short_of_budget = reservation.output < wanted
        meter = Meter(self._task, self._endpoint.model.name, reservation)
        try:
            return await self._forward(request, asked.capped(reservation.output), meter)
        finally:
            meter.lost("no answer")

    async def _forward(self, request: web.Request, body: bytes, meter: Meter) -> web.StreamResponse:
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
                listener=relay.pass_on,
            )
        except Failure as failure:
            (meter.refused if isinstance(failure, NeverConnected) else meter.lost)(str(failure))
            problem = f"the model {model.name} did not answer: {failure}"
            if not isinstance(failure, Transient):
                raise Repairable(f"{problem} ({model.url_variable})") from failure
            return await relay.end(problem)
        if not reply.ok:
            meter.refused(f"HTTP {reply.status}")
            return self._error_reply(reply)
        if reply.headers.get("content-type", "").startswith("text/event-stream") or relay.stream.began:
            return await relay.end(f"the model {model.name} broke off its reply")
        raise Repairable(f"the model's server does not speak Anthropic Messages; check {model.url_variable}")

    def _error_reply(self, reply: Reply) -> web.Response:
        """As it came, since the agent reads it to decide on compaction. But it may quote the key."""
        headers = {name: reply.headers[name] for name in ("retry-after",) if name in reply.headers}
        text = redacted(reply.text, self._task.services.environment)
        return web.Response(status=reply.status, text=text, content_type="application/json", headers=headers)


class _Relay:
    """Hands a reply's events to the agent as they come."""

    def __init__(self, request: web.Request, model: ModelChoice, meter: Meter) -> None:
        self.stream = ReplyStream()
        self._request = request
        self._model = model
        self._meter = meter
        self._response = web.StreamResponse(headers={"content-type": "text/event-stream"})

    async def pass_on(self, chunk: bytes) -> None:
        events = self.stream.feed(chunk)
        if self.stream.complete:
            self._settle()  # before the agent can act on the reply, or ask again
        if events and self.stream.began:
            await self._write(events)

    async def end(self, problem: str) -> web.StreamResponse:
        """Reports the problem, unless the server's own last event has come."""
        if not self.stream.ended:
            with suppress(ConnectionError):
                await self._write(b"event: error\ndata: " + dump(_error("api_error", problem)) + b"\n\n")
        return self._response

    def _settle(self) -> None:
        usage = None
        if counts := self.stream.counts:
            usage = Usage(counts.input_tokens, counts.output_tokens, self._model.exact_cost(counts))
        self._meter.answered(usage, "".join(self.stream.text), self.stream.tools)

    async def _write(self, events: bytes) -> None:
        await self._response.prepare(self._request)
        await self._response.write(events)


@asynccontextmanager
async def open_gateway(task: Task, endpoint: Endpoint, abort: Abort) -> AsyncIterator[Gateway]:
    """`abort` gets whatever must end the run: a spent budget, the step limit, a server of another kind."""
    gateway = Gateway(task, endpoint, await anyio.to_thread.run_sync(endpoint.model.price_bound), abort)
    application = web.Application(client_max_size=task.services.limits.body_size)
    application.router.add_post(_ROUTE, gateway.handle)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_CLOSING_TIME)
    await runner.setup()
    try:
        await web.TCPSite(runner, _LOOPBACK, 0).start()
        gateway.url = f"http://{_LOOPBACK}:{runner.addresses[0][1]}"
        yield gateway
    finally:
        with anyio.CancelScope(shield=True):
            await gateway.close()
            await runner.cleanup()


def _error(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response(_error("invalid_request_error", f"Reactor's gateway: {message}"), status=status)
