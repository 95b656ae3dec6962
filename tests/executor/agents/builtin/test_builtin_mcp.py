import asyncio
import os
import sys

import pytest
from pydantic import ValidationError

from executor.spec.work import Work
from reactor_core.limits import Limits
from reactor_core.trace import StepKind
from tests.support import mcp_server
from tests.support.bench import resumed
from tests.support.children import working_in
from tests.support.model import call, hang, say
from tests.support.waiting import until

KEY = "nk-7c1e99d04b"
PROGRAM = {
    "command": [sys.executable, "-I", mcp_server.__file__],
    "env": {"NOTES_KEY": "{{ env.NOTES_KEY }}"},
}
only_bubblewrap = pytest.mark.parametrize("sandboxed", ["bubblewrap"], indirect=True)


@pytest.fixture(autouse=True)
def key(bench):
    bench.set_env(NOTES_KEY=KEY)


@pytest.fixture(scope="module")
def remote():
    with mcp_server.over_http(KEY) as (url, _):
        yield {"url": url, "headers": {"Authorization": "Bearer {{ env.NOTES_KEY }}"}}


def notes(server, **agent):
    return {"mcp": {"notes": server}, **agent}


def servers_of(bench):
    return working_in(bench.services.private_folder("demo", "mcp"))


@only_bubblewrap
async def test_a_program_is_called_with_its_key_away_from_the_agent_and_ends_with_the_turn(
    sandboxed, monkeypatch
):
    bench = sandboxed
    monkeypatch.setenv("PATH", f"{bench.workspace}/bin:.:{os.environ['PATH']}")

    total, place, seen = await bench.results(
        call("notes__add", a=2, b=3),
        call("notes__whereabouts"),
        call("run_command", command="env | grep -c NOTES_KEY; cat /proc/*/environ | grep -ac NOTES_KEY="),
        agent=notes(PROGRAM),
    )

    assert total == "5"
    assert place.startswith(f"key=[redacted] folder={bench.services.home}/mcp/demo path=/")
    assert str(bench.workspace) not in place and ":.:" not in place
    assert seen.startswith("0\n0\n")
    step = next(step for step in bench.host.steps_of(StepKind.TOOL) if step.ok)
    assert (step.data["tool"], step.data["arguments"], step.data["output"]) == (
        "notes__add",
        {"a": 2, "b": 3},
        "5",
    )
    assert KEY not in bench.recorded(bench.model.requests)
    assert servers_of(bench) == []


async def test_a_server_at_an_address_offers_the_named_tools_and_its_results_are_bounded(bench, remote):
    agent = notes(remote | {"tools": ["notes.repeat", "add"]}, tools=[])
    await bench.run_goal(say("done"), agent=agent)
    add, repeat = [name for name in bench.model.requests[0].tools if name.startswith("notes__")]

    long, wrong, absent = await bench.results(
        call(repeat, text="word ", times=100_000), call(add, a="two", b=3), call("notes__die"), agent=agent
    )

    assert "Adds two numbers." in str(bench.model.requests[0].body)
    assert repeat.startswith("notes__notes_repeat")
    assert len(long) < 21_000 and "left out" in long
    assert "integer" in wrong
    assert 'no tool "notes__die"' in absent
    assert [step.ok for step in bench.host.steps_of(StepKind.TOOL) if step.ok is not None] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("name", ["notes", "notes__add"])
async def test_approve_names_a_server_or_one_of_its_tools(bench, remote, name):
    request = bench.goal(call("notes__add", a=1, b=2), say("done"), agent=notes(remote, approve=[name]))

    parked = await bench.execute(request)

    assert parked.asks == ({"tool": "notes__add", "arguments": {"a": 1, "b": 2}},)
    assert bench.host.steps_of(StepKind.TOOL) == []

    outcome = await bench.execute(resumed(request, parked.checkpoint, approved=True))

    assert (outcome.ending, bench.model.requests[-1].tool_results) == ("succeeded", ["3"])


@pytest.mark.parametrize(
    ("server", "agent", "words"),
    [
        ({"headers": {}}, {}, "answered HTTP 401; check agent.mcp.notes.headers"),
        ({"tools": ["ad"]}, {}, 'has no tool "ad"; did you mean "add"?'),
        ({}, {"approve": ["notes__ad"]}, 'agent.approve: the MCP server "notes" has no tool "ad"'),
    ],
)
async def test_a_wrong_key_or_tool_fails_before_the_model_is_asked(bench, remote, server, agent, words):
    outcome = await bench.run_goal(say("done"), agent=notes(remote | server, **agent))

    assert (outcome.failure, bench.model.requests) == ("repairable", [])
    assert words in outcome.message


async def test_a_call_that_hangs_fails_alone(bench, remote):
    hung, total = await bench.results(
        call("notes__hang"), call("notes__add", a=1, b=1), agent=notes(remote | {"timeout": "2s"})
    )

    assert "gave no answer" in hung and "agent.mcp.notes.timeout" in hung
    assert total == "2"


async def test_a_reply_past_the_limit_is_not_read(bench, remote):
    bench.services.limits = Limits(body_size=50_000)
    await bench.run_goal(say("done"), agent=notes(remote))
    repeat = next(name for name in bench.model.requests[0].tools if "repeat" in name)

    outcome = await bench.run_goal(call(repeat, text="x", times=60_000), say("done"), agent=notes(remote))

    assert "limits.body_size" in outcome.message


async def test_a_program_that_dies_fails_the_run_with_its_last_words(bench):
    outcome = await bench.run_goal(call("notes__die"), say("All is well."), agent=notes(PROGRAM))

    assert outcome.failure == "transient"
    assert 'the MCP server "notes" exited with code 3' in outcome.message
    assert "out of cheese" in outcome.message
    assert len(bench.model.requests) == 1


async def test_a_server_that_goes_away_fails_the_run_as_transient(bench):
    with mcp_server.over_http(KEY) as (url, stop):
        agent = notes({"url": url, "headers": {"authorization": f"Bearer {KEY}"}})
        bench.model.script = lambda _: stop() or call("notes__add", a=1, b=1)

        during = await bench.run_goal(agent=agent)
    before = await bench.run_goal(agent=agent)

    for outcome in (during, before):
        assert outcome.failure == "transient"
        assert f'the MCP server "notes" at {url.removesuffix("/mcp")} failed' in outcome.message


@pytest.mark.parametrize(
    ("server", "ending", "words"),
    [
        ({"command": "no-such-server --stdio"}, "preflight", 'no program "no-such-server"; install it'),
        ({"command": "sh ./server.sh"}, "preflight", "keep its files outside that folder"),
        ({"command": "../script"}, "preflight", "keep its files outside that folder"),
        ({"command": "../link"}, "preflight", "keep its files outside that folder"),
        ({"command": "sh", "env": {"ENV": "./new.sh"}}, "preflight", "keep its files outside that folder"),
        ({"command": "sh", "env": {"A": "{{ env.UNSET }}"}}, "preflight", "env.UNSET is not set"),
        (
            {"command": ["sh", "-c", "echo no key >&2; exit 2"]},
            "failed",
            "exited with code 2 before it had answered: no key",
        ),
        ({"command": "sleep 600", "timeout": "200ms"}, "failed", "was not ready after"),
    ],
)
async def test_a_program_that_cannot_or_must_not_start_is_explained(bench, server, ending, words):
    (bench.workspace / "server.sh").touch(0o755)
    (bench.root / "script").touch(0o755)
    (bench.root / "script").write_text(f"#!{bench.workspace}/.venv/bin/python\n")
    (bench.root / "link").symlink_to(bench.workspace / "server.sh")

    outcome = await bench.run_goal(say("done"), agent=notes(server))

    assert (outcome.ending, bench.model.requests) == (ending, [])
    assert words in outcome.message
    assert servers_of(bench) == []


async def test_a_cancelled_run_ends_its_servers(bench):
    bench.model.script = [call("notes__whereabouts"), hang()]
    running = asyncio.create_task(bench.run_goal(agent=notes(PROGRAM)))
    await until(lambda: len(bench.model.requests) == 2)
    assert len(servers_of(bench)) == 2

    running.cancel()
    await asyncio.wait([running])

    assert servers_of(bench) == []


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (notes({}), 'give "command"'),
        (notes({"command": "a", "url": "http://a.test"}), "not both"),
        (notes({"command": "a", "args": ["b"]}), 'put the arguments in "command"'),
        (notes({"command": "a 'b"}), "not closed"),
        (notes({"url": "a.test"}), "must begin with https://"),
        (notes({"url": "http://a.test", "env": {"A": "b"}}), '"headers"'),
        (notes({"command": ["a", "{{ env.KEY }}"]}), "no template"),
        (notes({"command": "a", "env": {"A": "{{ payload.a }}"}}), "an event must not choose"),
        (notes({"command": "a"}, approve=["note__add"]), "notes__TOOL"),
        (notes({"command": "a"}, backend="dsh"), "cannot honour agent.mcp"),
        ({"mcp": {"a__b": {"command": "a"}}}, "cannot name a server"),
    ],
)
def test_mistakes_are_found_when_the_rule_loads(agent, words):
    with pytest.raises(ValidationError, match=words):
        Work.model_validate({"goal": "Work.", "agent": agent})
