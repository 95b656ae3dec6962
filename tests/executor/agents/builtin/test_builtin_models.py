import socket
import subprocess
import sys

import pytest

from executor.agents.builtin import BuiltinBackend
from executor.agents.endpoint import Provider, choose_model
from executor.agents.options import AgentOptions, ModelDefaults
from executor.spend import Usage
from reactor_core.errors import InvalidInput
from tests.support.daemon import ROOT
from tests.support.model import call, drop, fail, raw, say

URL = "http://127.0.0.1:1/v1"


async def test_a_goal_is_worked_with_tools_and_its_answer_is_the_summary(bench, provider):
    outcome = await bench.run_goal(
        say("Writing.") + call("write_file", path="a.txt", content="héllo 世界"),
        call("read_file", path="a.txt"),
        say(" Wrote a.txt. "),
    )
    assert (outcome.ending, outcome.summary, outcome.quiet) == ("succeeded", "Wrote a.txt.", False)
    assert bench.lines("a.txt") == ["héllo 世界"]
    last = bench.model.requests[-1]
    assert last.tool_results[1] == "héllo 世界"
    assert "Do the work." in last.prompts[0]
    assert str(bench.workspace) in last.system
    steps = [step for step in bench.host.steps if step.kind in ("model", "tool")]
    assert [step.kind for step in steps] == ["model", "tool", "model", "tool", "model"]
    assert sum(step.data.get("tokens", 0) for step in steps) == bench.host.spent == bench.model.tokens


@pytest.mark.parametrize(
    ("kind", "name", "sent_name", "field"),
    [
        ("compatible", "qwen3:8b", "qwen3:8b", "max_tokens"),
        ("compatible", "openai:gpt-5-mini", "gpt-5-mini", "max_completion_tokens"),
        ("compatible", "gpt-oss:20b", "gpt-oss:20b", "max_tokens"),
        ("deepseek", None, "deepseek-flash", "max_tokens"),
        ("ollama", None, "qwen3:8b", "max_tokens"),
        ("openai", "openai:o3", "o3", "max_completion_tokens"),
        ("openai", "openai:llama3", "llama3", "max_tokens"),
        ("openai-responses", None, "gpt-5.6", "max_output_tokens"),
        ("anthropic", None, "claude-sonnet-4-6", "max_tokens"),
    ],
)
async def test_the_output_cap_is_sent_in_the_field_that_the_server_honours(
    bench, kind, name, sent_name, field
):
    bench.use_provider(kind, name)
    await bench.run_goal(agent={"max_output": 30_000})
    body = bench.model.requests[0].body
    assert body["model"] == sent_name
    assert {key: value for key, value in body.items() if key.startswith("max_")} == {field: 30_000}


async def test_each_provider_gets_its_own_key(bench, provider):
    await bench.run_goal()
    headers = bench.model.requests[0].headers
    key = f"key-of-{provider.partition('-')[0].upper()}"
    assert headers.get("authorization") == (None if provider == "compatible" else f"Bearer {key}")


@pytest.mark.parametrize("key", [None, "own-key-123"])
async def test_a_providers_credentials_never_reach_a_compatible_server(bench, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer private-1\nX-Gateway: private-2")
    bench.use_defaults("openai:gpt-4o", bench.model.url, key)
    await bench.run_goal()
    request = bench.model.requests[0]
    assert "private-" not in repr(request)
    assert request.headers.get("authorization") == (key and f"Bearer {key}")


async def test_a_changed_key_in_the_env_file_is_used_at_once(bench):
    bench.use_provider("deepseek")
    await bench.run_goal()
    bench.set_env(DEEPSEEK_API_KEY=" another-key ", DEEPSEEK_BASE_URL=f"{bench.model.url}/chat/completions/")
    await bench.run_goal()
    assert bench.model.requests[1].headers["authorization"] == "Bearer another-key"
    assert bench.model.requests[1].path == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("own", "default", "url", "provider", "name"),
    [
        (None, " DeepSeek: deepseek-flash ", None, Provider.DEEPSEEK, "deepseek-flash"),
        (None, "openai:ft:gpt-4o:acme", None, Provider.OPENAI, "ft:gpt-4o:acme"),
        ("llama3:70b", "qwen3:8b", URL, None, "llama3:70b"),
        ("anthropic:claude-x", "qwen3:8b", URL, Provider.ANTHROPIC, "claude-x"),
        ("openai:gpt-4o", "openai:gpt-4o", URL, None, "gpt-4o"),
    ],
)
def test_the_models_name_decides_where_it_is(own, default, url, provider, name):
    choice = choose_model(AgentOptions(model=own), ModelDefaults(default, url))
    assert (choice.provider, choice.name) == (provider, name)


@pytest.mark.parametrize(
    ("defaults", "fix"),
    [
        ({}, "REACTOR_MODEL=provider:name"),
        ({"url": URL}, "REACTOR_MODEL=name"),
        ({"model": "deepseek:deepseek-flash"}, "DEEPSEEK_API_KEY=..."),
        ({"model": "antropic:claude"}, 'did you mean "anthropic"'),
        ({"model": "qwen3:8b"}, "REACTOR_MODEL_URL="),
        ({"model": "gpt-4o"}, "provider:name"),
        ({"model": "openai:"}, "openai:name"),
        ({"model": "m", "url": "localhost:1"}, "REACTOR_MODEL_URL"),
        ({"model": "m", "url": "http://localhost:port"}, "REACTOR_MODEL_URL"),
        ({"model": "m", "url": URL, "key": "sk-…abc"}, "REACTOR_MODEL_KEY"),
    ],
)
async def test_preflight_names_the_line_to_set(bench, defaults, fix):
    bench.use_defaults(**defaults)
    outcome = await bench.run_goal()
    assert outcome.ending == "preflight"
    assert fix in outcome.message
    assert not bench.host.reservations


@pytest.mark.parametrize(
    ("status", "failure", "fix"),
    [
        (408, "transient", ""),
        (429, "transient", ""),
        (500, "transient", ""),
        (529, "transient", ""),
        (400, "repairable", ""),
        (401, "repairable", "_KEY"),
        (402, "repairable", "credit"),
        (404, "repairable", "REACTOR_MODEL"),
    ],
)
async def test_an_http_error_is_classed_by_status_sent_once_and_free(bench, protocol, status, failure, fix):
    outcome = await bench.run_goal(fail(status, "a time-out, says the server"))
    assert (outcome.ending, outcome.failure) == ("failed", failure)
    assert f"HTTP {status}: a time-out, says the server" in outcome.message
    assert fix in outcome.message
    assert len(bench.model.requests) == 1
    assert bench.host.usages == [Usage()]


async def test_a_refused_connection_is_transient_and_free(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        bench.use_defaults("m", f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        outcome = await bench.run_goal()
    assert outcome.failure == "transient"
    assert "cannot connect" in outcome.message
    assert bench.host.usages == [Usage()]


async def test_a_connection_lost_after_sending_is_transient_and_costs_the_reservation(bench, protocol):
    outcome = await bench.run_goal(drop())
    assert outcome.failure == "transient"
    assert (bench.host.usages, len(bench.model.requests)) == ([None], 1)


@pytest.mark.parametrize("body", [b"<html>a login page</html>", b"[]", b'{"choices": 5}'])
async def test_a_reply_in_another_protocol_points_to_the_url(bench, protocol, body):
    outcome = await bench.run_goal(raw(body))
    assert outcome.ending == "failed"
    assert "_URL" in outcome.message
    assert bench.host.usages == [None]


async def test_a_key_that_the_server_echoes_is_not_recorded(bench):
    bench.use_defaults("m", bench.model.url, "own-key-123")
    outcome = await bench.run_goal(fail(401, "own-key-123 is wrong"))
    assert "is wrong" in outcome.message
    assert "own-key-123" not in bench.recorded(outcome)


def test_a_command_for_another_back_end_is_refused_at_load():
    with pytest.raises(InvalidInput, match="backend: acp"):
        BuiltinBackend().check_options(AgentOptions(command=("agent",)))


def test_importing_the_back_end_loads_no_model_library():
    code = "import sys, executor.agents.builtin; print(*sys.modules)"
    root = ROOT
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=root, capture_output=True, text=True, check=True
    )
    assert not {"pydantic_ai", "openai", "anthropic", "genai_prices", "httpx2"} & set(loaded.stdout.split())
