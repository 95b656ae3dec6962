"""What holds for every back end."""

import asyncio
import os
from dataclasses import replace

import pytest

from executor.agents.base import BACKENDS
from executor.outcome import Ending
from executor.reply import Reply, last_turn
from reactor_core.errors import FailureClass
from tests.support.backends import open_rig
from tests.support.dsh import needs_acp, needs_dsh
from tests.support.model import fail, say
from tests.support.waiting import until

DSH = pytest.param("dsh", marks=needs_dsh)
ACP = pytest.param("acp", marks=[needs_dsh, needs_acp])
metered = pytest.mark.parametrize("rig", ["builtin", DSH], indirect=True)


@pytest.fixture(params=["builtin", DSH, ACP])
async def rig(request, tmp_path, tmp_path_factory, monkeypatch):
    async with open_rig(request.param, tmp_path, tmp_path_factory, monkeypatch) as rig:
        yield rig
        assert rig.host.unsettled == []
        assert rig.processes() == []


async def test_a_goal_is_done_verified_and_traced(rig):
    rig.model.script = [rig.shell("echo 完成 | tee report.md"), say("Wrote the report.")]

    outcome = await rig.run(
        {"tag": "v1.10"},
        goal="Report on {{ payload.tag }}.",
        verify=[{"kind": "file-changed", "path": "report.md"}],
    )

    assert (outcome.ending, outcome.summary) == (Ending.SUCCEEDED, "Wrote the report."), outcome.message
    assert "v1.10" in rig.model.requests[0].prompts[0]
    [tool] = rig.tool_steps
    assert tool.ok
    assert tool.data["arguments"]["command"] == "echo 完成 | tee report.md"
    assert "完成" in tool.data["output"]
    assert rig.model_steps[-1].data["output"] == "Wrote the report."
    traced = sum(step.data.get("tokens", 0) for step in rig.model_steps)
    assert traced == rig.host.spent
    # Over ACP, DSH reports only the size of its conversation.
    assert traced == rig.model.tokens if BACKENDS[rig.backend].meters_spend else traced > 0


async def test_a_failed_check_goes_back_to_the_agent_whose_word_never_counts(rig):
    rig.model.script = [say("Done."), rig.shell("touch a.txt"), say("Now it is all done.")]
    checks = [{"kind": "file-exists", "path": name} for name in ("a.txt", "b.txt")]

    outcome = await rig.run(agent={"repair": 1}, verify=checks)

    assert (outcome.ending, outcome.failure) == (Ending.FAILED, FailureClass.REPAIRABLE)
    assert "b.txt" in outcome.message
    assert "a.txt" not in outcome.message
    assert [request.turn for request in rig.model.requests] == [0, 1, 2]
    assert "a.txt" in rig.model.requests[1].prompts[-1]


async def test_a_result_is_corrected_and_a_reply_goes_on_with_the_conversation(rig):
    rig.model.script = [say("Many."), say('Two.\n```json\n{"n": 2}\n```'), say('{"n": 3}')]
    request = replace(rig.request(goal="Count the walruses.", output={"n": "integer"}), key="first")
    first = await rig.executor.execute(request, rig.host)
    reply = Reply(text="Add one.", to="run-1", keys=("first",), turn=last_turn(rig.host.transcript, None))

    second = await rig.executor.execute(replace(request, key="second", reply=reply), rig.host)

    assert (first.summary, first.output, second.output) == ("Two.", {"n": 2}, {"n": 3}), second.message
    assert [each.turn for each in rig.model.requests] == [0, 1, 2]
    assert rig.model.requests[-1].text.count("Count the walruses.") == 1


async def test_a_session_remembers_its_turns_and_a_goal_knows_none_of_them(rig):
    rig.model.script = [say("Noted."), say("It was walrus."), say("Done.")]

    await rig.prompt("The word is walrus.", "chat")
    second = await rig.prompt("What was the word?", "chat")
    await rig.run()

    assert second.summary == "It was walrus."
    assert [request.turn for request in rig.model.requests] == [0, 1, 0]
    assert ["The word is" in request.text for request in rig.model.requests] == [True, True, False]


async def test_an_agent_that_calls_a_tool_for_ever_is_stopped_at_max_steps(rig):
    rig.model.script = [rig.shell("true")]

    outcome = await rig.run(agent={"max_steps": 3})

    assert (outcome.ending, outcome.failure) == (Ending.FAILED, FailureClass.REPAIRABLE)
    assert "agent.max_steps (3)" in outcome.message
    if BACKENDS[rig.backend].meters_spend:
        assert len(rig.model.requests) == 3
    else:
        assert [step.ok for step in rig.tool_steps[:3]] == [True] * 3


async def test_cancelling_leaves_no_process(rig):
    rig.model.script = [rig.shell(f"setsid {rig.sleeper} & {rig.sleeper}")]
    run = asyncio.create_task(rig.run())
    await until(lambda: len(rig.sleepers()) == 2)
    assert len(rig.processes()) > 2

    run.cancel()
    await asyncio.wait([run])

    assert run.cancelled()
    assert rig.sleepers() == []
    assert [(step.ok, step.data["output"]) for step in rig.tool_steps] == [(False, "interrupted")]


async def test_a_time_out_is_transient_and_leaves_no_process(rig):
    rig.model.script = [rig.shell(rig.sleeper)]

    outcome = await rig.run(agent={"timeout": 1.5})

    assert outcome.failure is FailureClass.TRANSIENT
    assert "agent.timeout" in outcome.message
    assert rig.sleepers() == []


async def test_a_model_server_that_answers_500_is_a_transient_failure_that_costs_nothing(rig):
    rig.model.script = [fail(500, "the cluster is on fire")]

    outcome = await rig.run(agent={"retry_for": 0} if rig.backend == "builtin" else {})

    assert outcome.failure is FailureClass.TRANSIENT
    assert "the cluster is on fire" in outcome.message
    assert len(rig.model.requests) == (3 if rig.backend == "dsh" else 1)
    assert rig.host.spent == 0


async def test_the_agent_gets_its_grants_and_nothing_of_the_daemons(rig, monkeypatch):
    token = rig.home / "token"
    token.write_text("the-owners-token")
    rule_file = rig.folder / "rule.yaml"
    rule_file.write_text("as served")
    rig.services.rule_paths.add(rule_file)
    monkeypatch.setenv("REACTOR_TOKEN", "the-daemons-token")
    monkeypatch.setenv("UNRELATED", "not-granted")
    pages = rig.folder / "pages"
    pages.mkdir()
    commands = [
        f"cat {token} /proc/{os.getpid()}/root{token} /proc/{os.getpid()}/environ > stolen.txt",
        # The parent is the agent's own process, which may hold more than it passes on.
        "(env; cat /proc/$PPID/environ) > env.txt",
        f"echo edited > {rule_file}",
        f'printf %s "$GH_TOKEN" > {pages}/granted.txt',
    ]
    rig.model.script = [rig.shell("; ".join(commands)), say("Done.")]
    grants = {"env": {"GH_TOKEN": "it's $granted"}, "write": [str(pages)]}
    if rig.backend == "acp":  # DSH's own sandbox steps aside, so that Reactor's is what is tested
        grants["env"]["DSH_PERMISSION_MODE"] = "danger-full-access"

    outcome = await rig.run(agent=grants)

    assert outcome.ending is Ending.SUCCEEDED, outcome.message
    assert (rig.workspace / "stolen.txt").read_text() == ""
    assert rule_file.read_text() == "as served"
    variables = (rig.workspace / "env.txt").read_text()
    assert "the-daemons-token" not in variables
    assert "not-granted" not in variables
    assert "it's $granted" in variables
    if rig.backend != "acp":  # what an ACP agent passes on to its commands is its own affair
        assert (pages / "granted.txt").read_text() == "it's $granted"


@metered
async def test_a_refused_key_is_repairable_and_not_tried_again(rig):
    rig.model.script = [fail(401, "no such key")]

    outcome = await rig.run()

    assert outcome.failure is FailureClass.REPAIRABLE
    assert "401" in outcome.message
    assert "_KEY" in outcome.message
    assert len(rig.model.requests) == 1


@metered
async def test_a_token_budget_holds_and_ends_the_run(rig):
    rig.host.allowance = 60_000
    rig.model.script = lambda request: (
        say("Thinking at length").cut_off()
        if request.max_tokens < 20_000
        else rig.shell("true").using(900, 20_000)
    )

    outcome = await rig.run(agent={"max_output": 20_000})

    assert (outcome.ending, outcome.failure) == (Ending.FAILED, FailureClass.DANGEROUS)
    assert "tokens_per_run" in outcome.message
    assert 20_000 < rig.model.tokens == rig.host.spent <= 60_000
    assert rig.model.requests[-1].max_tokens < 20_000


@metered
async def test_a_reply_cut_off_at_max_output_is_no_answer(rig):
    rig.model.script = [say("Half an ans").cut_off()]

    outcome = await rig.run(agent={"max_output": 100})

    assert outcome.failure is FailureClass.REPAIRABLE
    assert "agent.max_output (100 tokens)" in outcome.message
