"""Carries one reserved request to the model, and its reply back to the agent."""

from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from executor.agents.gateway.apis.base import Body
from executor.agents.gateway.stream import ReplyReader
from executor.agents.gateway.upstream import Upstream
from executor.agents.meter import RequestMeter
from executor.spend import Usage
from reactor_core.errors import Failure, Repairable, Transient
from reactor_core.http import NeverConnected


class Relay:
    """Hands a reply on as it comes. It settles and reports the result before the agent can act on it."""

    def __init__(
        self,
        request: web.Request,
        upstream: Upstream,
        meter: RequestMeter,
        report: Callable[[Failure | None, bool], None],
    ) -> None:
        """`report` gets the failure, if any, and whether the cap cut the reply off."""
        self._request = request
        self._upstream = upstream
        self._model = upstream.endpoint.model
        self._meter = meter
        self._report = report
        self._reader = ReplyReader(upstream.api)
        self._stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        self._ended = False

    async def forward(self, body: Body) -> web.StreamResponse:
        """Raises `Repairable` if the server's address is wrong."""
        api, model = self._upstream.api, self._model
        streamed = api.is_streamed(body, self._request.query)
        try:
            reply = await self._upstream.send(self._request, body, self._pass_chunk if streamed else None)
        except Failure as failure:
            if isinstance(failure, NeverConnected):
                self._meter.record_rejected(str(failure))
            problem = f"the model {model.name} did not answer: {failure}"
            if not isinstance(failure, Transient):
                raise Repairable(f"{problem} ({model.url_variable})") from failure
            return await self._broken_off(problem)
        if not reply.ok:
            self._meter.record_rejected(f"HTTP {reply.status}")
            self._report(await self._upstream.failure_of_reply(reply), False)
            return self._upstream.passed_on(reply)
        is_stream = reply.headers.get("content-type", "").startswith("text/event-stream")
        whole = not (is_stream or self._reader.facts.started)  # Some servers never stream.
        if whole:
            self._reader.read(reply.body)
            if not self._reader.facts.started:
                raise Repairable(f"the model's server does not speak {api.name}; check {model.url_variable}")
        self._reader.end()
        await self._settle_if_ended()
        if not self._ended:
            return await self._broken_off(f"the model {model.name} broke off its reply")
        return self._stream if self._stream.prepared else self._upstream.passed_on(reply)

    async def _pass_chunk(self, chunk: bytes) -> None:
        events = self._reader.feed(chunk)
        await self._settle_if_ended()
        if events and self._reader.facts.started:
            await self._write(events)

    async def _settle_if_ended(self) -> None:
        facts = self._reader.facts
        if self._ended or not (facts.complete or facts.error is not None):
            return
        self._ended = True
        if facts.error is not None:
            failure = await self._upstream.failure_of(facts.error)
            self._meter.record_lost(str(failure))
            self._report(failure, False)
            return
        usage = None
        if counts := self._reader.counts:
            usage = Usage(counts.input_tokens, counts.output_tokens, self._model.exact_cost(counts))
        self._meter.record_reply(usage, "".join(facts.text), facts.tools)
        self._report(None, facts.cut_off)

    async def _broken_off(self, problem: str) -> web.StreamResponse:
        if self._ended:
            return self._stream
        self._meter.record_lost(problem)
        self._report(Transient(problem), False)
        if not self._stream.prepared:
            return web.json_response(self._upstream.api.error_body(502, problem), status=502)
        await self._write(self._upstream.api.error_event(problem))
        return self._stream

    async def _write(self, events: bytes) -> None:
        # If the agent has hung up, the rest is still read: only its end tells what the request cost.
        with suppress(ConnectionError):
            await self._stream.prepare(self._request)
            await self._stream.write(events)
