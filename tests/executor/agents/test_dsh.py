import shutil
import struct
import subprocess
import sys
import zlib

import pytest
from pydantic import ValidationError

from executor.agents.dsh import DshBackend
from executor.agents.dsh.backend import messages_endpoint
from executor.agents.options import AgentOptions, ModelDefaults
from executor.outcome import Ending
from executor.spec.work import Work
from reactor_core.errors import FailureClass
from reactor_core.processes import Processes
from reactor_core.trace import StepKind
from tests.support.backends import open_rig
from tests.support.dsh import KEY, bash, needs_dsh
from tests.support.http_server import HttpServer, Response
from tests.support.model import call, drop, each_conversation, fail, say


@pytest.fixture
async def rig(tmp_path, tmp_path_factory, monkeypatch):
    async with open_rig("dsh", tmp_path, tmp_path_factory, monkeypatch) as rig:
        yield rig


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"approve": ["run_command"]}, "agent.approve"),
        ({"tools": ["read_file"]}, "agent.tools"),
        ({"command": ["dsh"]}, "agent.command"),
        ({"mcp": {"a": {"command": "a"}}}, "agent.mcp"),
        ({"model": "openai:gpt-5"}, "deepseek:deepseek-flash"),
        ({"model": "deepseek:"}, "deepseek:deepseek-flash"),
        ({"env": {"DEEPSEEK_BASE_URL": "http://127.0.0.1:1"}}, "DEEPSEEK_BASE_URL"),
    ],
)
def test_a_key_that_dsh_cannot_honour_is_refused_at_load(keys, words):
    with pytest.raises(ValidationError, match=words):
        Work.model_validate({"goal": "Work.", "agent": {"backend": "dsh", **keys}})


def test_outside_back_ends_load_without_their_extras_and_without_heavy_libraries():
    program = """
import asyncio, sys
sys.modules.update(acp=None, deepseek_harness_runtime=None)
from executor.agents.base import BACKENDS
from executor.spec.work import Work
for agent in {"backend": "dsh"}, {"backend": "acp", "command": ["sh"]}:
    options = Work.model_validate({"goal": "Work.", "agent": agent}).agent
    print(asyncio.run(BACKENDS[options.backend]().preflight(options, None, None)))
print({"aiohttp", "httpx", "pydantic_ai", "genai_prices"} & set(sys.modules))
"""
    dsh, acp, heavy = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()

    assert dsh.endswith("uv tool install '.[dsh]'")
    assert acp.endswith("uv tool install '.[acp]'")
    assert heavy == "set()"


def test_the_price_is_the_rules_price_or_the_listed_one_and_never_the_default_models():
    defaults = ModelDefaults("other", "http://127.0.0.1:1", price={"input": 9, "output": 9})
    price = {"input": 1, "output": 2}

    assert (
        DshBackend().price_bound(AgentOptions(price=price), defaults).model_dump(exclude_none=True) == price
    )
    assert 0 < DshBackend().price_bound(AgentOptions(), defaults).input < 9
    assert DshBackend().price_bound(AgentOptions(model="unlisted"), defaults) is None


@pytest.mark.parametrize("written", ["", "https://api.deepseek.com", " https://api.deepseek.com/anthropic/ "])
async def test_deepseeks_address_leads_to_its_messages_api_however_it_is_written(rig, monkeypatch, written):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", written)

    assert messages_endpoint(AgentOptions(), rig.services).url == "https://api.deepseek.com/anthropic"


@needs_dsh
async def test_without_a_key_preflight_blocks_and_names_it(rig, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")

    outcome = await rig.run()

    assert outcome.ending is Ending.PREFLIGHT
    assert "DEEPSEEK_API_KEY=" in outcome.message


@needs_dsh
async def test_dsh_never_holds_the_real_key_and_sends_nothing_but_its_prompt(rig):
    (rig.workspace / ".env").write_text("EDITOR=vi\n")
    rig.model.script = [bash("cat /proc/$PPID/environ > env.txt; touch ../beside.txt"), say("Done.")]

    outcome = await rig.run(agent={"model": "DeepSeek: deepseek-v4-pro"})

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    variables = (rig.workspace / "env.txt").read_text()
    assert "DEEPSEEK_API_KEY=reactor-run-" in variables
    assert "DSH_TELEMETRY_DISABLED=1" in variables
    assert KEY not in variables
    request = rig.model.requests[0]
    assert (request.headers["x-api-key"], request.body["model"]) == (KEY, "deepseek-v4-pro")
    assert "web_search" not in request.tools
    assert not (rig.folder / "beside.txt").exists()
    assert list(rig.home.rglob("dsh-*/sessions")) == []


@needs_dsh
async def test_dsh_reaches_its_model_and_no_host_that_it_was_not_given(rig):
    with HttpServer(Response(body="the page"), host="127.0.0.2") as server:
        host = server.url.removeprefix("http://")
        rig.model.script = each_conversation(
            bash(f"curl -sS {host}; curl -sS --noproxy '*' {host}"), say("Done.")
        )

        outcomes = [await rig.run(), await rig.run(agent={"network": [host]})]

    assert [outcome.ending for outcome in outcomes] == [Ending.SUCCEEDED] * 2
    assert [step.data["host"] for step in rig.host.steps_of(StepKind.NETWORK)] == [host]
    assert "the page" in rig.model.requests[-1].tool_results[0]
    assert len(server.requests) == 1


@needs_dsh
async def test_without_bubblewrap_dsh_must_be_given_the_whole_network(rig, monkeypatch):
    monkeypatch.setenv("REACTOR_SANDBOX", "landlock")
    rig.services.processes = Processes(rig.home, rig.services.limits)

    outcome = await rig.run()

    assert outcome.ending is Ending.PREFLIGHT
    assert "agent.network: true" in outcome.message


@needs_dsh
async def test_a_secret_that_a_command_prints_is_not_kept_and_the_session_goes_on(rig, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-4f9a1c7e")
    agent = {"env": {"DEPLOY_TOKEN": "{{ env.DEPLOY_TOKEN }}"}}
    rig.model.script = [
        bash("echo got $DEPLOY_TOKEN; seq 200000; echo $DEPLOY_TOKEN"),
        say("Done."),
        say("Hi."),
    ]

    await rig.prompt("First.", "chat", agent=agent)

    (log,) = rig.home.rglob("*.zstd")
    with pytest.importorskip("zstandard").open(log) as file:
        text = file.read().decode()
    assert "[redacted]" in text
    assert "tok-4f9a1c7e" not in text
    assert [path for path in rig.home.rglob("*") if path.is_file() and b"tok-4f9a" in path.read_bytes()] == []

    second = await rig.prompt("Second.", "chat", agent=agent)

    assert (second.summary, rig.model.requests[-1].turn) == ("Hi.", 2)


@needs_dsh
async def test_retries_and_sub_agents_are_metered_and_waited_for(rig):
    def script(request):
        if len(rig.model.requests) == 1:
            return drop()
        if request.prompts[0].startswith("Be the helper."):
            return say("Helped.") if request.turn else bash("sleep 0.3; touch helped.txt")
        if request.turn == 0:
            return call("subagent", description="Help", prompt="Be the helper.")
        return say("The helper is done." if "Helped." in request.text else "Waiting.")

    rig.model.script = script

    outcome = await rig.run(verify=[{"kind": "file-exists", "path": "helped.txt"}])

    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "The helper is done."), outcome.message
    assert len(rig.host.reservations) == len(rig.model_steps) == len(rig.model.requests)
    assert rig.host.spent == rig.model.tokens + rig.host.reservations[0].tokens
    assert {step.data["tool"] for step in rig.tool_steps} == {"subagent", "bash"}


@needs_dsh
async def test_a_session_follows_the_rule_that_has_its_turn_and_starts_afresh_once_its_files_are_gone(rig):
    elsewhere = rig.folder / "elsewhere"
    elsewhere.mkdir()
    rig.model.script = [say("Hello."), bash("touch here.txt"), say("Done.")]

    await rig.prompt("First.", "a/../chat")
    await rig.prompt("Second.", "a/../chat", rule="other", workspace=elsewhere)
    shutil.rmtree(rig.home / "dsh-sessions")
    third = await rig.prompt("Third.", "a/../chat")

    assert (elsewhere / "here.txt").exists()
    assert third.ending is Ending.SUCCEEDED
    assert [request.turn for request in rig.model.requests] == [0, 1, 2, 0]
    assert sum("starts afresh" in step.text for step in rig.host.steps) == 1


@needs_dsh
@pytest.mark.parametrize(("first", "second"), [("builtin", "dsh"), ("dsh", "builtin")])
async def test_a_session_of_another_back_end_is_left_alone(rig, first, second):
    await rig.prompt("First.", "chat", agent={"backend": first})
    history = rig.host.conversations["chat"].history

    outcome = await rig.prompt("Second.", "chat", agent={"backend": second})

    assert outcome.failure is FailureClass.REPAIRABLE
    assert "another agent.backend" in outcome.message
    assert rig.host.conversations["chat"].history == history


@needs_dsh
async def test_dsh_works_without_a_sandbox_and_is_blocked_by_a_budget_that_is_already_spent(rig):
    rig.host.allowance, rig.host.per_run = 100, False

    outcome = await rig.run(agent={"sandbox": "off"})

    assert outcome.ending is Ending.BUDGET
    assert rig.model.requests == []


@needs_dsh
async def test_images_and_compaction_pass_through_the_gateway(rig):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    one_grey_pixel = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    one_grey_pixel += chunk(b"IDAT", zlib.compress(b"\0\x80")) + chunk(b"IEND", b"")
    (rig.workspace / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + one_grey_pixel)
    rig.model.script = [
        call("read_image", file_path="dot.png") + say("A long remark. " * 500),
        bash("true"),
        fail(400, "This model's maximum context length is 1000000 tokens."),
        say("In short: a dot was seen."),
        say("Done."),
    ]

    outcome = await rig.run()

    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "Done."), outcome.message
    assert '"base64"' in rig.model.requests[1].text
    assert "In short: a dot was seen." in rig.model.requests[-1].text
    assert "A long remark." not in rig.model.requests[-1].text
    assert (len(rig.host.reservations), rig.host.spent) == (5, rig.model.tokens)
