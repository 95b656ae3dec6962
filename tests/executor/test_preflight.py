import socket
from types import SimpleNamespace

import pytest

from executor.outcome import Ending
from tests.support.bench import log, resumed, shell
from tests.support.model import ScriptedModel


async def blocked(bench, **keys):
    outcome = await bench.run(**keys)
    assert outcome.ending is Ending.PREFLIGHT
    assert {(step.kind, step.ok) for step in bench.host.steps} == {("preflight", False)}
    assert bench.host.reservations == []
    return outcome.message


@pytest.mark.parametrize(
    "work", [{"goal": "Do it."}, {"actions": [log("x"), {"kind": "prompt", "text": "Hi"}]}]
)
async def test_with_no_model_an_agent_is_blocked_with_the_line_to_set(bench, work):
    assert "REACTOR_MODEL" in await blocked(bench, **work, agent={"sandbox": "off"})


async def test_a_missing_workspace_blocks(bench):
    assert "gone does not exist" in await blocked(bench, actions=log("x"), workspace=bench.root / "gone")


async def test_a_sandbox_that_cannot_hold_blocks(sandboxed):
    sandboxed.services.rule_paths.add(sandboxed.workspace / "missing.yaml")
    assert "served" in await blocked(sandboxed, actions=shell("true"), confined=True)


async def test_an_unset_env_value_blocks_before_a_token_is_spent(bench):
    with ScriptedModel() as model:
        bench.use_model(model)
        agent = {"sandbox": "off", "env": {"A": "{{ env.FOR_AGENT }}"}}
        message = await blocked(
            bench, goal="Do it.", agent=agent, on_success={"kind": "webhook", "url": "{{env.CHAT}}"}
        )
    assert f"add the line CHAT=... to {bench.services.home / '.env'}" in message
    assert "FOR_AGENT" in message


async def test_an_env_value_with_a_default_or_only_in_on_failure_does_not_block(bench):
    text = "{{ env.NOPE | default('a') }}{% if payload %}{{ env.NOPE }}{% endif %}"
    request = bench.request(actions=log(text), on_failure=log("{{ env.ALERT }}"))
    assert (await bench.execute(request)).summary == "a"
    assert [problem.split()[0] for problem in await bench.executor.preflight(request.plan)] == ["env.ALERT"]


async def test_a_blocked_run_goes_through_once_the_value_is_set(bench):
    request = bench.request(workflows={"w": log("{{ env.NAME }}")}, actions={"kind": "workflow", "name": "w"})
    assert (await bench.execute(request)).ending is Ending.PREFLIGHT
    bench.set_env(NAME="x")
    assert (await bench.execute(request)).summary == "x"


async def test_all_that_is_missing_is_named_at_once(bench):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        requires = {"programs": ["sh", "no-such-program"], "files": "data.csv", "network": address}
        message = await blocked(bench, actions=log("x"), requires=requires)
    assert len(bench.host.steps) == 3
    assert all(name in message for name in ("no-such-program", "data.csv", address))


async def test_met_requirements_let_the_run_start(bench, server):
    (bench.workspace / "tool").touch(0o755)
    requires = {"programs": ["sh", "./tool"], "files": ["tool"], "network": [server.url]}
    assert (await bench.run(actions=log("x"), requires=requires)).ending is Ending.SUCCEEDED
    assert [step.ok for step in bench.host.steps_of("preflight")] == [True]


async def test_a_retry_is_not_blocked_by_a_file_that_the_run_used_up(bench):
    (bench.workspace / "inbox").touch()
    request = bench.request(actions=[shell("rm inbox"), shell("exit 75")], requires={"files": "inbox"})
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    assert outcome.ending is Ending.FAILED


async def test_what_the_sandbox_would_withhold_blocks_with_the_key_to_set(sandboxed):
    (sandboxed.root / "tool").touch(0o755)
    requires = {"programs": "../tool", "network": True}
    message = await blocked(sandboxed, actions=shell("true"), confined=True, requires=requires)
    assert "agent.read" in message
    assert "agent.network: true" in message


@pytest.mark.parametrize(
    ("address", "ending"), [("127.0.0.1", Ending.PREFLIGHT), ("192.0.2.7", Ending.SUCCEEDED)]
)
async def test_network_true_needs_an_interface_other_than_loopback(bench, monkeypatch, address, ending):
    entry = SimpleNamespace(family=socket.AF_INET, address=address)
    monkeypatch.setattr("psutil.net_if_addrs", lambda: {"if0": [entry]})
    monkeypatch.setattr("psutil.net_if_stats", lambda: {"if0": SimpleNamespace(isup=True)})
    assert (await bench.run(actions=log("x"), requires={"network": True})).ending is ending
