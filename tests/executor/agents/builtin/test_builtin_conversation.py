import json

import pytest

from executor.agents.builtin.history import MAX_HISTORY_BYTES
from tests.support.bench import resumed
from tests.support.model import call, completion, fail, say

ASK = {"approve": ["run_command"]}
QUIET = call("nothing_to_report")
LOOK = call("read_file", path="big.txt")


def append(word):
    return call("run_command", command=f"echo {word} >>log")


def prompt(text, session="chat"):
    return [{"kind": "prompt", "text": text, "session": session}]


async def approve(bench, request, outcome):
    return await bench.execute(resumed(request, outcome.checkpoint, approved=True))


async def test_nothing_to_report_is_a_quiet_success(bench, protocol):
    outcome = await bench.run_goal(QUIET)
    assert (outcome.ending, outcome.quiet, len(bench.model.requests)) == ("succeeded", True, 1)


async def test_a_call_waits_for_approval_and_runs_once_after_a_restart(bench, provider):
    first = call("write_file", path="log", content="before\n") + append("approved")
    request = bench.goal(first, say("done"), agent=ASK)
    parked = await bench.execute(request)
    assert parked.ending == "parked"
    assert parked.asks == ({"tool": "run_command", "arguments": {"command": "echo approved >>log"}},)
    assert bench.lines("log") == []

    await bench.restart()
    bench.use_provider(provider)
    outcome = await approve(bench, request, parked)
    assert (outcome.ending, outcome.summary) == ("succeeded", "done")
    assert bench.lines("log") == ["before", "approved"]
    before, after = bench.model.requests
    assert (after.prompts, len(after.tool_results)) == (before.prompts, 2)


async def test_deepseek_gets_its_thoughts_back_after_an_approval(bench):
    bench.use_provider("deepseek")
    function = {"name": "run_command", "arguments": '{"command": "true"}'}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    thinking = completion({"reasoning_content": "Let me try.", "tool_calls": calls})
    request = bench.goal(thinking, say("done"), agent=ASK)
    assert (await approve(bench, request, await bench.execute(request))).summary == "done"
    assert bench.model.requests[1].messages[-2]["reasoning_content"] == "Let me try."


async def test_an_approval_does_not_cover_the_same_call_again(bench):
    request = bench.goal(append("x"), append("x"), say("done"), agent=ASK)
    again = await approve(bench, request, await bench.execute(request))
    assert (again.ending, bench.lines_in_copy("log")) == ("parked", ["x"])


async def test_a_retry_does_not_repeat_an_approved_call_unasked(bench):
    request = bench.goal(append("x"), fail(500), append("x"), agent=ASK, last_attempt=False)
    failed = await approve(bench, request, await bench.execute(request))
    assert failed.failure == "transient"
    assert bench.lines_in_copy("log") == ["x"]
    assert ((await approve(bench, request, failed)).ending, len(bench.host.steps_of("tool"))) == ("parked", 1)


async def test_a_call_that_needs_approval_only_since_an_edit_is_asked_for(bench):
    parked = await bench.run_goal(append("x") + call("write_file", path="a", content=""), agent=ASK)
    outcome = await approve(bench, bench.goal(agent={"approve": ["run_command", "write_file"]}), parked)
    assert [ask["tool"] for ask in outcome.asks] == ["run_command", "write_file"]
    assert not list(bench.workspace.iterdir())


async def test_steps_are_counted_across_approvals(bench):
    request = bench.goal(append("x"), agent=ASK | {"max_steps": 3})
    outcome = await bench.execute(request)
    for _ in range(2):
        outcome = await approve(bench, request, outcome)
    assert "agent.max_steps" in outcome.message
    assert len(bench.model.requests) == 3


async def test_the_owner_is_not_asked_about_a_call_that_cannot_run(bench):
    (result,) = await bench.results(call("run_command", cmd="ls"), agent=ASK)
    assert "run_command takes command" in result


@pytest.mark.parametrize("claim", [say("done"), QUIET])
async def test_a_failed_check_goes_back_to_the_same_conversation(bench, protocol, claim):
    outcome = await bench.run_goal(
        claim,
        call("write_file", path="report.md", content="ok"),
        say("really done"),
        agent={"repair": 1},
        verify=[{"kind": "file-exists", "path": "report.md"}],
    )
    assert (outcome.ending, outcome.summary, outcome.quiet) == ("succeeded", "really done", False)
    goal, complaint = bench.model.requests[1].prompts
    assert "Do the work." in goal and "report.md" in complaint


async def test_an_agent_that_only_claims_success_fails(bench):
    outcome = await bench.run_goal(
        say("done"), agent={"repair": 2}, verify=[{"kind": "file-exists", "path": "a"}]
    )
    assert (outcome.ending, len(bench.model.requests)) == ("failed", 3)


async def test_a_session_remembers_its_own_turns_only(bench, protocol):
    await bench.run_goal(LOOK, say("Noted."), actions=prompt("Remember blue."))
    await bench.run_goal(QUIET, actions=prompt("Anything new?"))
    await bench.run_goal(say("Blue."), actions=prompt("Which colour?"))
    remembering = bench.model.requests[-1]
    assert all(words in remembering.text for words in ("Remember blue.", "Noted.", "Anything new?"))
    assert len(remembering.tool_results) == 2
    await bench.run_goal(actions=prompt("Which colour?", session="other"))
    assert "Remember blue." not in bench.model.requests[-1].text


async def test_a_session_goes_on_after_the_model_is_changed(bench):
    for kind in ("anthropic", "openai-responses", "deepseek"):
        bench.use_provider(kind)
        assert (await bench.run_goal(LOOK, say("ok"), actions=prompt(kind))).ending == "succeeded"
    assert len(bench.model.requests[-1].tool_results) == 3


async def test_a_sessions_history_is_bounded_and_every_call_keeps_its_result(bench):
    (bench.workspace / "big.txt").write_text("word\n" * 3000)
    for number in range(25):
        await bench.run_goal(
            LOOK, say(f"answer-{number} " + "x" * 3000), actions=prompt(f"question-{number} " + "y" * 3000)
        )
    for request in bench.model.requests:
        calls = [each["id"] for message in request.messages for each in message.get("tool_calls") or []]
        assert calls == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
        assert request.messages[1]["role"] == "user"
    last = bench.model.requests[-1].text
    assert "question-23 " in last and "answer-20 " in last and "question-0 " not in last
    assert len(json.dumps(bench.host.conversations["chat"].history)) < 2 * MAX_HISTORY_BYTES


async def test_a_turn_too_long_to_keep_leaves_its_question_and_answer(bench):
    (bench.workspace / "big.txt").write_text("word\n" * 3000)
    await bench.run_goal(*[LOOK] * 6, say("It is all words."), actions=prompt("Read it."))
    await bench.run_goal(say("ok"), actions=prompt("And?"))
    last = bench.model.requests[-1]
    assert "Read it." in last.text and "It is all words." in last.text
    assert not last.tool_results


async def test_a_turn_taken_while_another_waited_for_approval_is_kept(bench):
    request = bench.goal(append("x"), actions=prompt("Deploy."), agent=ASK)
    parked = await bench.execute(request)
    await bench.run_goal(say("ok"), actions=prompt("Meanwhile."), key="another run")
    assert (await approve(bench, request, parked)).ending == "succeeded"
    history = json.dumps(bench.host.conversations["chat"].history)
    assert (history.count("Meanwhile."), history.count("Deploy.")) == (1, 1)
