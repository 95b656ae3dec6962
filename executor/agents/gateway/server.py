"""The gateway's HTTP server, which listens on the loopback address for one run."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
import anyio.to_thread
from aiohttp import web

from executor.agents.base import AgentTask
from executor.agents.endpoint import ModelEndpoint
from executor.agents.external.process import Abort
from executor.agents.gateway.apis import Api
from executor.agents.gateway.apis.base import ModelApi, Route
from executor.agents.gateway.relay import Relay
from executor.agents.gateway.request import Bounds, ModelRequest
from executor.agents.gateway.upstream import Upstream
from executor.agents.meter import RequestMeter
from executor.excerpt import one_line
from executor.spend import BudgetSpent, Price
from reactor_core.errors import Failure, InvalidInput, Repairable
from reactor_core.parsing.json_text import parse
from reactor_core.trace import StepKind

_LOOPBACK = "127.0.0.1"
_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")
_CLOSE_TIMEOUT = 0.1


class Gateway:
    """Forwards an agent's model requests, and reserves tokens for each.

    The agent gets a key for this gateway only, and never sees the provider's API key.
    A request that offers tools is the agent's work. After the first of those, a side request, such as for
    a title, does not change `failure` or `limited_by_budget`.
    """

    def __init__(self, task: AgentTask, endpoint: ModelEndpoint, api: ModelApi, abort: Abort) -> None:
        self.url = ""
        self.key = f"reactor-run-{secrets.token_urlsafe(24)}"
        self.failure: Failure | None = None
        """Why the latest request got no whole answer."""
        self.limited_by_budget = False
        """The latest request was allowed less output than the agent and the rule wanted."""
        self._task = task
        self._endpoint = endpoint
        self._api = api
        self._abort = abort
        self._steps = 0
        self._work_began = False
        self._closed = False
        self._noted: set[str] = set()
        self._models: dict[str, tuple[ModelEndpoint, Price | None]] = {}
        self._in_flight: dict[anyio.CancelScope, anyio.Event] = {}

    async def handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        offered = (request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS)
        if not any(hmac.compare_digest(key.encode(errors="replace"), self.key.encode()) for key in offered):
            return self._error_response(401, "this is not the run's key")
        if not self._closed:
            with anyio.CancelScope() as scope:
                self._in_flight[scope] = anyio.Event()
                try:
                    return await self._answer(route, request)
                except Exception as error:  # it belongs to the run, not to the server's log
                    self._closed = True
                    self._abort(error)
                finally:
                    self._in_flight.pop(scope).set()
        return self._error_response(403, "the run has ended")

    async def close(self) -> None:
        """Returns once every reservation is settled."""
        self._closed = True
        for scope in self._in_flight:
            scope.cancel()
        for settled in list(self._in_flight.values()):
            await settled.wait()

    async def _answer(self, route: Route, request: web.Request) -> web.StreamResponse:
        if route is Route.LIST:
            return await self._forward_unbilled(request, None)
        asked = None
        try:
            sent = self._task.services.environment.for_model.redact(parse(await self._body_of(request)))
            asked = ModelRequest(self._api, sent, request.match_info.get("model"))
            bounds = asked.bounds(self._endpoint.model.name)
        except InvalidInput as error:
            is_work = route is Route.GENERATE and (asked is None or self._is_work(asked))
            return self._refuse(str(error), is_work=is_work)
        if route is Route.COUNT:
            return await self._forward_unbilled(request, asked)
        self._work_began |= asked.has_tools
        for tool in asked.server_tools:
            self._note(f"the model is not offered the tool {tool}, which its server would bill apart")
        return await self._reserve_and_forward(request, asked, bounds)

    async def _body_of(self, request: web.Request) -> bytes:
        try:
            return await request.read()
        except web.HTTPRequestEntityTooLarge:
            limit = self._task.services.limits.body_size.human_readable()
            raise InvalidInput(f"it is larger than {limit}; raise limits.body_size") from None
        except ConnectionError:
            raise InvalidInput("the agent hung up before it had sent all of it") from None

    async def _forward_unbilled(self, request: web.Request, asked: ModelRequest | None) -> web.Response:
        upstream = Upstream(self._task, self._api, self._endpoint)
        try:
            return upstream.passed_on(await upstream.send(request, asked.body if asked else None))
        except Failure as failure:
            return self._error_response(502, str(failure))

    async def _reserve_and_forward(
        self, request: web.Request, asked: ModelRequest, bounds: Bounds
    ) -> web.StreamResponse:
        options = self._task.options
        if self._steps >= options.max_steps:
            raise Repairable(
                f"the agent was stopped at agent.max_steps ({options.max_steps}) model requests, "
                "retries and sub-agents included; raise it, or narrow the goal"
            )
        self._steps += 1
        endpoint, price = await self._priced(asked.model)
        wanted = min(bounds.output or options.max_output, options.max_output)
        try:
            reservation = await self._task.host.reserve(bounds.input, wanted, price)
        except BudgetSpent as spent:
            if price or asked.model == self._endpoint.model.name:
                raise
            reason = f"the agent asked for the model {asked.model}, but {spent}"
            if asked.has_tools:
                raise BudgetSpent(reason, per_run=spent.per_run) from None
            return self._refuse(reason, is_work=self._is_work(asked))  # It can do without a title.
        meter = RequestMeter(self._task, asked.model, reservation)
        try:
            report = partial(self._remember, asked, reservation.output, wanted)
            relay = Relay(request, Upstream(self._task, self._api, endpoint), meter, report)
            return await relay.forward(self._api.capped(asked.body, reservation.output, endpoint))
        finally:
            meter.record_lost("no answer")

    async def _priced(self, name: str) -> tuple[ModelEndpoint, Price | None]:
        """The owner's price is for the rule's model, and for any other that has no listed price."""
        if name not in self._models:
            chosen = self._endpoint.model
            model = chosen if name == chosen.name else replace(chosen, name=name, price=None)
            if not (price := await anyio.to_thread.run_sync(model.price_bound)):
                model = replace(model, price=chosen.price)
                price = model.price_bound()
            self._models[name] = replace(self._endpoint, model=model), price
        return self._models[name]

    def _is_work(self, asked: ModelRequest) -> bool:
        return asked.has_tools or not self._work_began

    def _remember(
        self, asked: ModelRequest, cap: int, wanted: int, failure: Failure | None, cut_off: bool
    ) -> None:
        if not self._is_work(asked):
            return
        self.failure, self.limited_by_budget = failure, cap < wanted
        if cut_off and self.limited_by_budget:
            limit = f"{cap} tokens, which was all that the budget had room for; raise the budget"
            self.failure = Repairable(f"the model's reply was cut off at {limit}")
        elif cut_off and cap == self._task.options.max_output:
            limit = f"agent.max_output ({cap} tokens); raise it"
            self.failure = Repairable(f"the model's reply was cut off at {limit}")

    def _refuse(self, reason: str, *, is_work: bool) -> web.Response:
        text = self._note(f"a model request was refused: {reason}")
        if is_work:
            self.failure = Repairable(text)
        return self._error_response(400, reason)

    def _note(self, text: str) -> str:
        """Adds the text to the trace, once."""
        text = one_line(text, self._task.services.environment, 500)
        if text not in self._noted and len(self._noted) < self._task.options.max_steps:
            self._noted.add(text)
            self._task.trace(StepKind.GUARD, text)
        return text

    def _error_response(self, status: int, message: str) -> web.Response:
        return web.json_response(self._api.error_body(status, f"Reactor's gateway: {message}"), status=status)


@asynccontextmanager
async def open_gateway(
    task: AgentTask, endpoint: ModelEndpoint, abort: Abort, *, api: Api = Api.MESSAGES
) -> AsyncIterator[Gateway]:
    """`abort` gets whatever must end the run: a spent budget, the step limit, a server of another kind."""
    gateway = Gateway(task, endpoint, api.value, abort)
    application = web.Application(client_max_size=task.services.limits.body_size)
    for path, route in api.value.routes.items():
        method = "GET" if route is Route.LIST else "POST"
        application.router.add_route(method, path, partial(gateway.handle, route))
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
