import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from executor.agents.base import AgentTask
from executor.agents.dsh.backend import messages_endpoint
from executor.agents.gateway import Api, Gateway, open_gateway
from executor.agents.gateway.apis.base import TokenCounts
from executor.agents.gateway.request import ModelRequest
from executor.agents.gateway.stream import ReplyReader
from executor.agents.options import AgentOptions, ModelDefaults
from executor.spend import BudgetSpent, Usage
from reactor_core.errors import Repairable, Transient
from reactor_core.limits import Limits
from reactor_core.services import Services
from tests.support.dsh import KEY
from tests.support.host import RecordingHost
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, drop, fail, hang, raw, say
from tests.support.waiting import until

MODEL = "deepseek-flash"
BODY = {
    "model": MODEL,
    "stream": True,
    "max_tokens": 256_000,
    "messages": [{"role": "user", "content": "Hi"}],
}
MESSAGES = Api.MESSAGES.value
SSE = {"content-type": "text/event-stream"}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields}, ensure_ascii=False)}\n\n".encode()


INPUT = {"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30}
START = event("message_start", message={"usage": INPUT | {"output_tokens": 1}})
TEXT = event("content_block_delta", index=0, delta={"type": "text_delta", "text": "你好"})
STOP = event("message_delta", usage={"input_tokens": 0, "output_tokens": 7}) + event("message_stop")


def saying(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


@dataclass
class Metered:
    gateway: Gateway
    host: RecordingHost
    client: aiohttp.ClientSession
    halts: list

    def send(self, path="/v1/messages", method="POST", key=None, **changes):
        headers = {"x-api-key": key or self.gateway.key, "anthropic-version": "2023-06-01", "x-user-id": "me"}
        return self.client.request(method, self.gateway.url + path, headers=headers, json=BODY | changes)

    async def post(self, **changes):
        async with self.send(**changes) as reply:
            return reply.status, await reply.text()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def metered(tmp_path, monkeypatch):
    @asynccontextmanager
    async def opened(url, allowance=10_000_000, **options):
        monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
        monkeypatch.setenv("DEEPSEEK_BASE_URL", url)
        services, host, halts = Services(tmp_path, Limits()), RecordingHost(allowance), []
        task = AgentTask(
            "", AgentOptions(**options), tmp_path, None, {}, services, ModelDefaults(), host, *[None] * 4
        )
        async with aiohttp.ClientSession() as client:
            async with open_gateway(task, messages_endpoint(task.options, services), halts.append) as gateway:
                yield Metered(gateway, host, client, halts)
            assert host.unsettled == []
        await services.close()

    return opened


@pytest.mark.parametrize("ending", ["", "/", "/v1"])
async def test_a_request_goes_on_with_the_real_key_a_cap_and_nothing_else(metered, model, ending):
    model.script = [say("Hello.").using(12, 3)]
    async with metered(model.origin + ending, max_output=500) as run:
        status, text = await run.post(dsh_session_log=["private"], system=f"The key is {KEY}.")

    assert run.gateway.url.startswith("http://127.0.0.1:")
    assert status == 200
    assert "Hello." in text
    [request] = model.requests
    assert request.path == "/v1/messages"
    assert request.body == BODY | {"max_tokens": 500, "system": "The key is [redacted]."}
    assert (request.headers["x-api-key"], request.headers["anthropic-version"]) == (KEY, "2023-06-01")
    assert "x-user-id" not in request.headers
    assert run.host.spent == run.host.steps[0].data["tokens"] == 15


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"key": KEY}, 401),
        ({"key": "é"}, 401),
        ({"path": "/v1/files"}, 404),
        ({"path": "/v1/messages/batches"}, 404),
        ({"method": "PUT"}, 405),
        ({"model": None}, 400),
        ({"max_tokens": -1}, 400),
        ({"max_tokens": "many"}, 400),
        ({"messages": None}, 400),
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, 400),
        (saying({"type": "tool_result", "content": [{"type": "image", "source": {"type": "file"}}]}), 400),
    ],
)
async def test_what_cannot_be_metered_is_not_forwarded(metered, model, changes, status):
    async with metered(model.origin) as run:
        assert (await run.post(**changes))[0] == status

    assert model.requests == run.host.reservations == run.halts == []


async def test_a_key_opens_only_its_own_runs_gateway_and_only_during_the_run(metered, model):
    async with metered(model.origin) as first:
        async with metered(model.origin) as second:
            assert (await second.post(key=first.gateway.key))[0] == 401
        with pytest.raises(aiohttp.ClientConnectorError):
            await first.client.post(second.gateway.url)


async def test_events_reach_the_agent_as_they_come_and_cached_tokens_count(metered):
    arrived = threading.Event()

    def slowly():
        yield START + TEXT
        arrived.wait(60)
        yield STOP

    with HttpServer(Response(body=slowly(), headers=SSE)) as server:
        async with metered(server.url) as run, run.send() as reply:
            assert await reply.content.readexactly(len(START + TEXT)) == START + TEXT
            assert len(run.host.unsettled) == 1
            arrived.set()
            assert await reply.read() == STOP

    [usage] = run.host.usages
    assert (usage.input, usage.output) == (240, 7)
    assert 0 < usage.cost < run.host.reservations[0].price.cost(240, 7)


async def test_an_http_error_costs_nothing_and_is_passed_on_without_the_key(metered, model):
    model.script = [fail(429, f"{KEY} asks too often", {"retry-after": "3"})]
    async with metered(model.origin) as run, run.send() as reply:
        assert (reply.status, reply.headers["retry-after"]) == (429, "3")
        assert (await reply.json())["error"]["message"] == "[redacted] asks too often"

    assert run.host.usages == [Usage()]


async def test_a_server_that_cannot_be_reached_costs_nothing(metered):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with metered(f"http://127.0.0.1:{unheard.getsockname()[1]}") as run:
            status, text = await run.post()

    assert status == 502
    assert isinstance(run.gateway.failure, Transient)
    assert "cannot connect" in text
    assert run.host.usages == [Usage()]


@pytest.mark.parametrize("reply", [say("Hello.").without_usage(), drop()])
async def test_a_reply_without_usage_costs_its_reservation(metered, model, reply):
    model.script = [reply]
    async with metered(model.origin) as run:
        await run.post()

    assert run.host.usages == [None]
    assert run.host.steps[0].data["tokens"] == run.host.reservations[0].tokens


async def test_a_stream_that_breaks_off_costs_its_reservation_and_ends_in_a_whole_error_event(metered):
    with HttpServer(Response(body=START + TEXT[:40], headers=SSE)) as server:
        async with metered(server.url) as run:
            _, text = await run.post()

    assert text.startswith(f"{START.decode()}event: error\n")
    assert run.host.usages == [None]


async def test_closing_settles_the_requests_in_flight(metered, model):
    model.script = [hang()]
    async with metered(model.origin) as run:
        posts = asyncio.gather(run.post(), run.post(), return_exceptions=True)
        await until(lambda: len(model.requests) == 2)
    await posts

    assert run.host.usages == [None, None]


async def test_a_server_of_another_kind_ends_the_run_with_the_variable_to_check(metered, model):
    model.script = [raw(b"<html>Welcome</html>\n\n")]
    async with metered(model.origin) as run:
        await run.post()

    [problem] = run.halts
    assert isinstance(problem, Repairable)
    assert "DEEPSEEK_BASE_URL" in str(problem)


async def test_parallel_requests_stay_within_the_budget_and_then_end_the_run(metered, model):
    model.script = [say("As much as allowed").cut_off()]
    async with metered(model.origin, allowance=20_000, max_output=3000) as run:
        for _ in range(3):
            await asyncio.gather(*(run.post() for _ in range(8)))

    assert 10_000 < model.tokens == run.host.spent <= 20_000
    assert isinstance(run.halts[0], BudgetSpent)


async def test_failed_requests_count_as_steps(metered, model):
    model.script = [fail(500)]
    async with metered(model.origin, max_steps=2) as run:
        statuses = [(await run.post())[0] for _ in range(4)]

    assert statuses == [500, 500, 403, 403]
    assert ["agent.max_steps (2)" in str(problem) for problem in run.halts] == [True]


@pytest.mark.parametrize(
    ("cap", "sent"),
    [
        (8192, {"type": "enabled", "budget_tokens": 4000}),
        (4000, {"type": "enabled", "budget_tokens": 2000}),
        (1500, {"type": "disabled"}),
    ],
)
def test_a_thinking_budget_stays_below_the_cap(cap, sent):
    body = BODY | {"thinking": {"type": "enabled", "budget_tokens": 4000}}

    assert MESSAGES.capped(body, cap, None) == BODY | {"max_tokens": cap, "thinking": sent}


def test_an_image_is_bounded_by_its_tokens_and_text_by_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 10**6}}
    use = {"type": "tool_use", "input": {"source": "你" * 10_000}}
    body = BODY | saying(use, {"type": "tool_result", "content": [image]})

    request = ModelRequest(MESSAGES, body, None)

    assert 30_000 < request.bounds(MODEL).input - MESSAGES.image_tokens < 32_000
    assert request.body["messages"] == body["messages"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.integers(0, 600)), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_reads_the_same_wherever_it_is_cut(cuts, newline):
    whole = (b": keep-alive\n\n" + START + TEXT + STOP).replace(b"\n", newline)
    edges = [0, *sorted(cuts), None]
    stream = ReplyReader(MESSAGES)

    passed = b"".join(stream.feed(whole[start:end]) for start, end in pairwise(edges))

    assert passed == whole
    assert (stream.counts, stream.facts.text) == (TokenCounts(240, 7, 200, 30), ["你好"])
