"""What the gateway promises, in each protocol that it speaks."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import aiohttp
import pytest

from executor.agents.base import AgentTask
from executor.agents.endpoint import find_endpoint
from executor.agents.gateway import Api, open_gateway
from executor.agents.gateway.apis.base import TokenCounts
from executor.agents.options import AgentOptions, ModelDefaults
from executor.agents.prices import listed_price
from executor.spend import BudgetSpent, Price
from reactor_core.errors import Repairable, Transient
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.host import RecordingHost
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, fail, raw, say
from tests.support.waiting import until

KEY = "sk-the-real-key-of-the-owner"
SSE = {"content-type": "text/event-stream"}
SAID = [{"role": "user", "content": f"The key is {KEY}."}]


@dataclass(frozen=True)
class Dialect:
    """How a client of one protocol asks."""

    api: Api
    provider: str
    model: str
    small_model: str
    path: str
    body: dict
    tool: dict
    server_tool: dict
    unbounded: tuple
    stream_error: dict
    no_credit: tuple


def saying(key, *parts):
    return {key: [{"role": "user", "parts" if key == "contents" else "content": list(parts)}]}


NO_QUOTA = (429, {"error": {"code": "insufficient_quota", "message": "No quota."}})
DIALECTS = [
    Dialect(
        *(Api.MESSAGES, "anthropic", "claude-opus-5-6", "claude-haiku-4-5", "/v1/messages"),
        body={"messages": SAID},
        tool={"name": "look"},
        server_tool={"type": "web_search_20250305", "name": "web_search"},
        unbounded=({"container": "c1"}, saying("messages", {"type": "document", "source": {"type": "url"}})),
        stream_error={"type": "error", "error": {"type": "overloaded_error", "message": "Too busy."}},
        no_credit=(400, {"error": {"type": "invalid_request_error", "message": "credit balance is too low"}}),
    ),
    Dialect(
        *(Api.RESPONSES, "openai", "gpt-6.3-astra", "gpt-5-mini", "/v1/responses"),
        body={"input": SAID},
        tool={"type": "function", "name": "look"},
        server_tool={"type": "web_search"},
        unbounded=(
            *({"previous_response_id": "resp_1"}, {"conversation": "c1"}, {"input": [{"id": "msg_1"}]}),
            saying("input", {"type": "input_file", "file_id": "f1"}),
            {"tools": [], "input": [{"type": "additional_tools", "tools": [{"type": "code_interpreter"}]}]},
        ),
        stream_error={"type": "response.failed", "response": {"error": {"message": "Too busy."}}},
        no_credit=NO_QUOTA,
    ),
    Dialect(
        *(Api.CHAT, "openai", "gpt-6.3-astra", "gpt-5-mini", "/v1/chat/completions"),
        body={"messages": SAID},
        tool={"type": "function", "function": {"name": "look"}},
        server_tool={"type": "web_search"},
        unbounded=({"model": "gpt-4o-search-preview"}, saying("messages", {"type": "file", "file": {}})),
        stream_error={"error": {"code": 503, "message": "Too busy."}},
        no_credit=NO_QUOTA,
    ),
    Dialect(
        *(Api.GEMINI, "gemini", "gemini-3.1-pro-preview", "gemini-3.5-flash-lite", "/v1beta/models"),
        body=saying("contents", {"text": f"The key is {KEY}."}),
        tool={"functionDeclarations": [{"name": "look"}]},
        server_tool={"googleSearch": {}},
        unbounded=({"cachedContent": "c1"}, saying("contents", {"file_data": {"file_uri": "files/1"}})),
        stream_error={"error": {"code": 503, "status": "UNAVAILABLE", "message": "Too busy."}},
        no_credit=(400, {"error": {"status": "FAILED_PRECONDITION", "message": "Please enable billing."}}),
    ),
]


class Agent:
    """A client of an open gateway."""

    def __init__(self, dialect, gateway, host, session, aborts):
        self.gateway, self.host, self.aborts = gateway, host, aborts
        self._dialect, self._session = dialect, session

    def request(self, method, path, body=None):
        name = {Api.MESSAGES: "x-api-key", Api.GEMINI: "x-goog-api-key"}.get(self._dialect.api)
        headers = {name: self.gateway.key} if name else {"authorization": f"Bearer {self.gateway.key}"}
        return self._session.request(method, self.gateway.url + path, json=body, headers=headers)

    def start(self, *, stream=True, **changes):
        dialect = self._dialect
        body = dialect.body | {"model": dialect.model, "stream": stream, "tools": [dialect.tool]} | changes
        path = dialect.path
        if dialect.api is Api.GEMINI:
            path += f"/{body['model']}:" + ("streamGenerateContent?alt=sse" if stream else "generateContent")
        return self.request("POST", path, body)

    async def ask(self, **changes):
        async with self.start(**changes) as reply:
            return reply.status, await reply.text()


class CostBudgetHost(RecordingHost):
    async def reserve(self, input_bound, max_output, price):
        if price is None:
            raise BudgetSpent("the price is unknown", per_run=False)
        return await super().reserve(input_bound, max_output, price)


@pytest.fixture(params=DIALECTS, ids=lambda dialect: dialect.api.name.lower())
def dialect(request):
    return request.param


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def connect(dialect, model, tmp_path, monkeypatch):
    @asynccontextmanager
    async def connected(origin=model.origin, host=None, **options):
        monkeypatch.setenv(f"{dialect.provider.upper()}_API_KEY", KEY)
        suffix = "/v1" if dialect.provider == "openai" else ""
        monkeypatch.setenv(f"{dialect.provider.upper()}_BASE_URL", origin + suffix)
        options = AgentOptions(model=f"{dialect.provider}:{dialect.model}", **options)
        services, host, aborts = Services(tmp_path, Limits()), host or CostBudgetHost(), []
        task = AgentTask("", options, tmp_path, None, {}, services, ModelDefaults(), host, *[None] * 4)
        endpoint = find_endpoint(options, ModelDefaults(), services, needs_sdk=False)
        async with (
            aiohttp.ClientSession() as session,
            open_gateway(task, endpoint, aborts.append, api=dialect.api) as gateway,
        ):
            yield Agent(dialect, gateway, host, session, aborts)
        await services.close()
        assert host.unsettled == []

    return connected


async def test_each_request_is_capped_redacted_and_settled_at_its_own_models_price(connect, dialect, model):
    model.script = [(say("Hello.") + call("look")).using(120, 30)]
    dearer = {"n": 8, "service_tier": "priority", "generationConfig": {"candidateCount": 8}}
    async with connect(max_output=500) as agent:
        replies = [await agent.ask(**dearer), await agent.ask(stream=False, model=dialect.small_model)]

    assert [(status, "Hello." in text) for status, text in replies] == [(200, True)] * 2
    assert [request.model for request in model.requests] == [dialect.model, dialect.small_model]
    for request, reserved, used in zip(
        model.requests, agent.host.reservations, agent.host.usages, strict=True
    ):
        assert (request.max_tokens, request.prompts) == (500, ["The key is [redacted]."])
        assert not any(word in request.text for word in ('"n"', "priority", "candidateCount"))
        assert KEY in str(request.headers) and agent.gateway.key not in str(request.headers)
        assert reserved.price == listed_price(
            request.model, provider=dialect.provider.replace("gemini", "google")
        )
        assert (used.input, used.output) == (120, 30) and 0 < used.cost <= reserved.price.cost(120, 30)
    assert [step.text for step in agent.host.steps] == [
        f"{each.model}: calls look" for each in model.requests
    ]


async def test_parallel_requests_without_a_cap_stay_within_the_budget(connect, model):
    model.script = [say("As much as allowed").cut_off()]
    async with connect(host=RecordingHost(20_000), max_output=3000) as agent:
        await agent.ask()
        assert "agent.max_output (3000 tokens)" in str(agent.gateway.failure)
        for _ in range(2):
            await asyncio.gather(*(agent.ask() for _ in range(6)))

    assert 10_000 < model.tokens <= agent.host.spent <= 20_000
    assert isinstance(agent.aborts[0], BudgetSpent)


async def test_what_has_no_bound_is_refused_or_taken_out_and_the_trace_says_so(connect, dialect, model):
    async with connect() as agent:
        for changes in (*dialect.unbounded, {"tools": [dialect.server_tool]}):
            status, text = await agent.ask(**changes)
            assert (status, "cannot be known beforehand" in text) == (400, True), changes
        assert isinstance(agent.gateway.failure, Repairable)
        assert model.requests == agent.host.reservations == []

        await agent.ask(tools=[dialect.server_tool, dialect.tool])

    assert [request.tools for request in model.requests] == [["look"]]
    assert "bill apart" in agent.host.steps[-2].text
    assert agent.gateway.failure is None


async def test_a_model_without_a_price_is_never_asked_under_a_cost_budget(connect, model):
    async with connect() as agent:
        assert (await agent.ask(model="unlisted", tools=[]))[0] == 400
        assert agent.aborts == []
        await agent.ask(model="unlisted")
    assert ["the model unlisted" in str(reason) for reason in agent.aborts] == [True]
    assert model.requests == []

    async with connect(price={"input": 1, "output": 2}) as agent:
        await agent.ask(model="unlisted")
    assert agent.host.reservations[0].price == Price(input=1, output=2)


async def test_the_last_failure_keeps_its_class_whatever_side_requests_do(connect, dialect, model):
    status, body = dialect.no_credit
    cases = [
        (fail(400, "No such field."), Repairable, "No such field."),
        (
            fail(401, f"{KEY} is wrong"),
            Repairable,
            f"[redacted] is wrong; check {dialect.provider.upper()}_API_KEY",
        ),
        (replace(raw(json.dumps(body).encode()), status=status), Repairable, "add credit"),
        (fail(503, "Down.", {"retry-after": "40"}), Transient, "HTTP 503: Down."),
    ]
    async with connect() as agent:
        for reply, kind, words in cases:
            model.script = [reply, say("A title")]
            assert [(await agent.ask(**keys))[0] for keys in ({}, {"tools": []})] == [reply.status, 200]
            assert isinstance(agent.gateway.failure, kind) and words in str(agent.gateway.failure)
        assert agent.gateway.failure.retry_after == 40

        model.script = [say("Back."), fail(500)]
        await agent.ask()
        await agent.ask(tools=[])
        assert agent.gateway.failure is None


async def test_a_stream_that_fails_or_stops_is_an_outage_and_costs_its_reservation(connect, dialect):
    for stream, words in (
        (f"data: {json.dumps(dialect.stream_error)}\n\n", "Too busy."),
        (": hi\n\n", "broke off"),
    ):
        with HttpServer(Response(body=stream.encode(), headers=SSE)) as server:
            async with connect(server.url) as agent:
                _, text = await agent.ask()

        assert isinstance(agent.gateway.failure, Transient)
        assert words in text and words in str(agent.gateway.failure)
        assert agent.host.usages == [None]


async def test_an_agent_that_hangs_up_pays_the_true_usage_and_causes_no_failure(connect, model):
    gate = threading.Event()
    model.script = [say("Too late.").using(12, 3).after(gate)]
    async with connect() as agent:
        asking = asyncio.create_task(agent.ask())
        await until(lambda: model.requests)
        asking.cancel()
        await asyncio.wait([asking])
        gate.set()
        await until(lambda: agent.host.usages)

    assert (agent.host.spent, agent.gateway.failure, agent.aborts) == (15, None, [])


async def test_counting_tokens_and_listing_models_cost_nothing_and_leak_nothing(connect, dialect):
    counting = {
        Api.MESSAGES: "/v1/messages/count_tokens",
        Api.RESPONSES: "/v1/responses/input_tokens",
        Api.GEMINI: f"/v1beta/models/{dialect.model}:countTokens",
    }
    asked = [("GET", dialect.path if dialect.api is Api.GEMINI else "/v1/models", None)]
    if dialect.api in counting:
        asked.append(("POST", counting[dialect.api], dialect.body | {"model": dialect.model}))
    with HttpServer(Response(body=b'{"answer": 1}')) as server:
        async with connect(server.url) as agent:
            for request in asked:
                async with agent.request(*request) as reply:
                    assert await reply.json() == {"answer": 1}

    assert [request.path for request in server.requests] == [path for _, path, _ in asked]
    assert not any(KEY.encode() in request.body for request in server.requests)
    assert agent.host.reservations == []


@pytest.mark.parametrize(
    ("api", "usage"),
    [
        (
            Api.RESPONSES,
            {"input_tokens": 90, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 25},
        ),
        (
            Api.CHAT,
            {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 60}, "total_tokens": 115},
        ),
        (Api.GEMINI, {"promptTokenCount": 90, "cachedContentTokenCount": 60, "thoughtsTokenCount": 25}),
    ],
)
def test_thoughts_and_cached_tokens_are_counted(api, usage):
    assert api.value.counts(usage) == TokenCounts(90, 25, cache_read_tokens=60)
