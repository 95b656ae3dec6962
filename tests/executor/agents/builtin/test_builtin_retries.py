"""Requests that are refused for the moment, replies that are no answer, and conversations that go on."""

import asyncio
import os
import random
from itertools import count

import pytest

from executor.agents.builtin import metered_model
from executor.agents.builtin.replies import is_written_call
from tests.support.bench import resumed
from tests.support.host import RecordingHost
from tests.support.model import call, drop, fail, hang, say
from tests.support.waiting import until

APPEND = call("run_command", command="echo x >>log")
PATIENT = {"retry_for": "10m"}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(metered_model, "_FIRST_WAIT", 0.001)


async def test_a_refused_request_is_sent_again_and_no_call_is_repeated(bench, protocol):
    refusals = fail(429, headers={"retry-after": "0.1"}), fail(503)
    outcome = await bench.run_goal(APPEND, *refusals, say("done"), agent=PATIENT)
    assert (outcome.summary, bench.lines("log")) == ("done", ["x"])
    _, *tries = bench.model.requests
    assert [each.body for each in tries] == [tries[0].body] * 3
    assert bench.host.steps_of("retry")[0].text.startswith("asks again in 100ms")
    assert bench.host.spent == bench.model.tokens


@pytest.mark.parametrize(
    ("retry_for", "headers", "asked"), [("50ms", {}, None), ("10m", {"retry-after": 3600}, 3600)]
)
async def test_a_longer_outage_than_retry_for_is_a_transient_failure(bench, retry_for, headers, asked):
    outcome = await bench.run_goal(fail(429, headers=headers), agent={"retry_for": retry_for})
    assert (outcome.failure, outcome.retry_after) == ("transient", asked)
    assert f"agent.retry_for ({retry_for})" in outcome.message


@pytest.mark.parametrize(("allowance", "tries"), [(10**6, 3), (18_000, 2)])
async def test_each_lost_request_is_charged_and_they_are_few(bench, allowance, tries):
    bench.host = RecordingHost(allowance)
    outcome = await bench.run_goal(drop(), agent=PATIENT)
    assert (outcome.ending, bench.host.usages) == ("failed", [None] * tries)
    assert bench.host.spent <= allowance


@pytest.mark.parametrize(
    ("stop", "failure", "goes_on"),
    [
        (fail(500), "transient", True),
        (fail(429, "You exceeded your current quota.", code="insufficient_quota"), "repairable", True),
        (fail(400, "The messages are malformed."), "repairable", False),
    ],
)
async def test_a_retry_goes_on_unless_the_conversation_is_at_fault(bench, stop, failure, goes_on):
    request = bench.goal(APPEND, stop, agent=PATIENT if failure == "repairable" else {})
    failed = await bench.execute(request)
    assert failed.failure == failure
    bench.model.script = [say("done")]
    assert (await bench.execute(resumed(request, failed.checkpoint))).ending == "succeeded"
    assert (len(bench.model.requests[-1].tool_results), bench.lines("log")) == (int(goes_on), ["x"])


async def test_a_retry_after_max_steps_runs_the_call_that_was_left(bench):
    failed = await bench.run_goal(APPEND, APPEND, say("done"), agent={"max_steps": 2})
    outcome = await bench.execute(resumed(bench.goal(agent={"max_steps": 2}), failed.checkpoint))
    assert (failed.ending, outcome.summary, bench.lines("log")) == ("failed", "done", ["x", "x"])


async def test_the_copy_waits_for_its_agent_while_another_run_works_in_the_folder(bench):
    install = call("run_command", command="mkdir node_modules; echo kept >node_modules/a; echo x >>log")
    request = bench.goal(install, fail(500), last_attempt=False)
    failed = await bench.execute(request)
    assert (
        await bench.run_goal(call("write_file", path="other", content=""), say("ok"), key="k2")
    ).summary == "ok"
    bench.model.script = [call("read_file", path="node_modules/a"), say("done")]
    assert (await bench.execute(resumed(request, failed.checkpoint))).ending == "succeeded"
    last = bench.model.requests[-1]
    assert (last.tool_results[-1], len(last.prompts)) == ("kept\n", 1)
    assert sorted(path.name for path in bench.workspace.iterdir()) == ["log", "other"]
    assert len(list(bench.services.home.glob("copies/*/*"))) == 1


@pytest.mark.parametrize("is_restarting", [False, True])
async def test_a_copy_is_held_only_for_a_run_that_will_go_on(bench, is_restarting):
    bench.host.is_restarting = is_restarting
    running = asyncio.create_task(bench.run_goal(APPEND, hang()))
    await until(lambda: len(bench.model.requests) == 2)
    running.cancel()
    await asyncio.wait([running])
    await bench.run_goal(say("ok"), key="k2")
    for keep in (True, False):
        copies = list(bench.services.home.glob("copies/*/*"))
        assert len(copies) == 1 + is_restarting
        for copy in copies:
            os.utime(copy, (copy.stat().st_mtime - 7200,) * 2)
        bench.executor.workspaces.prune(lambda _, keep=keep: keep)
    assert len(list(bench.services.home.glob("copies/*/*"))) == 1


@pytest.mark.parametrize("seed", range(2))
async def test_each_call_runs_once_through_failures_approvals_and_a_small_context(bench, seed):
    chance, numbers, made = random.Random(seed), count(), []

    def reply(request):
        if chance.random() < 0.25:
            return chance.choice([fail(500), fail(401), say("")])
        made.extend(new := [str(next(numbers)) for _ in range(chance.choice([1, 2]) * (len(made) < 12))])
        calls = [call("run_command", command=f"echo {number} >>log; seq 400") for number in new]
        calls += [call("write_file", path="asked", content="")] * (bool(new) and chance.random() < 0.3)
        return sum(calls, say("" if calls else "done"))

    bench.model.script = reply
    request = bench.goal(agent={"approve": ["write_file"], "context": 6000}, last_attempt=False)
    for _ in range(40):
        if (outcome := await bench.execute(request)).ending == "succeeded":
            break
        request = resumed(request, outcome.checkpoint, approved=bool(outcome.asks))
    assert bench.lines("log") == made
    assert request.attempt > 2 and any("makes room" in step.text for step in bench.host.steps)


async def test_a_repository_that_was_removed_after_an_approval_does_not_arrive(bench):
    scratch = call("run_command", command="git init -q scratch")
    clean_up = call("write_file", path="log", content="x") + call("run_command", command="rm -rf scratch")
    request = bench.goal(scratch, clean_up, say("done"), agent={"approve": ["write_file"]})
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint, approved=True))
    assert (outcome.ending, [path.name for path in bench.workspace.iterdir()]) == ("succeeded", ["log"])


async def test_a_file_that_was_moved_in_arrives_when_failed_work_is_done_again(bench):
    (inbox := bench.root / "inbox").mkdir()
    (inbox / "bill").write_text("the only copy")
    (bench.workspace / "log").write_text("first\n")
    move = call("run_command", command=f"mkdir bills; mv {inbox}/bill bills; echo wrong >>log")
    keys = {"agent": {"write": [str(inbox)]}, "verify": [{"kind": "file-exists", "path": "index"}]}
    request = bench.goal(move, say("no"), call("write_file", path="index", content=""), say("yes"), **keys)
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    assert outcome.summary == "yes"
    assert (bench.lines("bills/bill"), bench.lines("log")) == (["the only copy"], ["first"])


async def test_an_agent_is_told_when_its_copy_was_made_again(bench):
    request = bench.goal(APPEND, fail(401), say("done"))
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    assert (outcome.summary, bench.lines("log")) == ("done", ["x"])
    assert "made again" in bench.model.requests[-1].prompts[-1]


@pytest.mark.parametrize(
    "mistake", [say(" "), say('{"name": "run_command", "arguments": {"command": "ls"}}')]
)
async def test_a_reply_that_is_no_answer_is_asked_again_and_then_fails(bench, protocol, mistake):
    assert (await bench.run_goal(mistake, mistake, say("done"))).summary == "done"
    outcome = await bench.run_goal(mistake)
    assert (outcome.failure, outcome.summary, len(bench.model.requests)) == ("repairable", "", 6)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ('<tool_call>\n{"name": "read_file", "arguments": {"path": "a"}}\n</tool_call>', True),
        ('I will look.\n```json\n{"name": "read_file", "parameters": {"path": "a"}}\n```', True),
        ("<function=read_file>\n<parameter=path>a</parameter>\n</function>", True),
        ('[TOOL_CALLS]read_file{"path": "a"}', True),
        ('Let me see.\nread_file(path="a")', True),
        ("nothing_to_report()", True),
        ("**nothing_to_report**", True),
        ("I used read_file(path) and found two faults.", False),
        ("The parser mistook `<tool_call>` for read_file.", False),
        ('{"name": "widget", "version": 2}', False),
        ("search", False),
    ],
)
def test_a_tool_call_as_text_is_told_from_an_answer(text, written):
    assert is_written_call(text, ["read_file", "search", "nothing_to_report"]) is written


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Hm, let me see.\n</think>\n\nAll is well.", "All is well."),
        ("I removed `</think>`.", "I removed `</think>`."),
    ],
)
async def test_thoughts_before_a_lone_closing_tag_are_no_part_of_the_answer(bench, text, answer):
    assert (await bench.run_goal(say(text))).summary == answer


async def test_an_extra_argument_is_ignored_only_where_that_is_harmless(bench):
    wrote, appended, read = await bench.results(
        call("write_file", path="a", content="one", replace_all=True, append=False),
        call("write_file", path="a", content="two", append=True),
        call("read_file", path="a", first_line=None, limit=5),
    )
    assert wrote.startswith("wrote") and appended.startswith("error: append")
    assert read == "one\n[ignored: limit; read_file takes path, first_line]"
