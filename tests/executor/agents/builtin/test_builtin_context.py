"""Conversations that are longer than the model's context."""

import json
from itertools import count

import pytest

from tests.support.bench import resumed
from tests.support.model import BYTES_PER_TOKEN, call, fail, say

GOAL = "Count the zebras."
LOOK = call("read_file", path="big.txt")
LINE = "2027-01-02 worker finished the batch and wrote its report to the store\n"


def tokens(request):
    return len(request.text.encode()) // BYTES_PER_TOKEN


def job(steps, context, refusal):
    """A model that looks `steps` times, on a server that counts the output cap against its context."""
    taken = count(1)

    def reply(request):
        if tokens(request) + request.max_tokens > context:
            return refusal
        step = next(taken)
        return say(f"This is step {step}.") + LOOK if step <= steps else say("done")

    return reply


def assert_well_formed(request):
    calls = [each["id"] for message in request.messages for each in message.get("tool_calls") or []]
    assert calls == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
    assert request.prompts[0].startswith(GOAL)


@pytest.mark.slow
async def test_a_job_of_200_steps_with_large_outputs_finishes_in_32000_tokens(bench):
    (bench.workspace / "big.txt").write_text(LINE * 280)
    bench.model.script = job(200, 32_000, fail(400, "input length and `max_tokens` exceed context limit"))
    outcome = await bench.run_goal(goal=GOAL, agent={"max_steps": 201})
    assert outcome.summary == "done", outcome.message
    assert len(bench.model.requests) <= 203
    for request in bench.model.requests:
        assert_well_formed(request)
    last = bench.model.requests[-1]
    assert last.tool_results[-1] == LINE * 280 and "This is step 190." in last.text
    assert bench.host.spent == bench.model.tokens
    transcript = bench.host.transcript
    assert [entry.text for entry in transcript if entry.kind == "result"] == [LINE * 280] * 200
    stored = sum(len(json.dumps([entry.text, entry.state])) for entry in transcript) + len(
        repr(bench.host.saved)
    )
    assert stored < 2 * 200 * len(LINE * 280)


@pytest.mark.parametrize(
    "refusal",
    [
        fail(400, "the request exceeds the available context size, try increasing it"),
        fail(500, "Trying to keep the first 9000 tokens when context length is 8192"),
        fail(413, "Payload too large"),
        fail(429, "Request too large for the model on tokens per min (TPM): Limit 8000, Requested 9000."),
        fail(400, "Die Anfrage ist zu lang."),
    ],
)
async def test_room_is_made_after_an_overflow_in_any_words(bench, refusal):
    (bench.workspace / "big.txt").write_text(LINE * 280)
    bench.model.script = job(4, 8000, refusal)
    outcome = await bench.run_goal(goal=GOAL, agent={"max_output": 1000})
    assert outcome.summary == "done", outcome.message
    assert_well_formed(bench.model.requests[-1])


async def test_a_stated_context_never_overflows_also_after_a_retry(bench, protocol):
    (bench.workspace / "big.txt").write_text(LINE * 100)
    request = bench.goal(*[LOOK] * 6, fail(500), LOOK, say("done"), goal=GOAL, agent={"context": 8000})
    outcome = await bench.execute(resumed(request, (await bench.execute(request)).checkpoint))
    assert outcome.summary == "done", outcome.message
    requests = bench.model.requests
    assert max(tokens(each) + each.max_tokens for each in requests) <= 8000
    assert "removed to make room" in requests[7].text and GOAL in requests[7].text
    assert requests[7].tool_results[-1] == LINE * 100


async def test_an_output_cap_that_is_larger_than_the_context_is_lowered(bench):
    bench.model.script = job(0, 4096, fail(400, "This model's maximum context length is 4096 tokens."))
    assert (await bench.run_goal()).summary == "done"


@pytest.mark.parametrize(
    ("agent", "fix"), [({}, "a larger context"), ({"context": 4000}, "raise agent.context")]
)
async def test_a_goal_that_cannot_fit_is_never_cut(bench, agent, fix):
    bench.model.script = job(0, 4000, fail(400, "prompt is too long: 6000 tokens > 4000 maximum"))
    outcome = await bench.run_goal(goal="word " * 5000, agent=agent)
    assert (outcome.failure, bench.host.spent) == ("repairable", 0)
    assert fix in outcome.message


def ollama(steps, context, seen, *, cuts_to):
    """It drops the oldest messages until the rest fit, then cuts the last one, and answers as usual."""
    taken = count(1)

    def reply(request):
        size, sizes = (
            tokens(request),
            [len(json.dumps(each)) // BYTES_PER_TOKEN for each in request.messages[1:-1]],
        )
        seen.append(size <= context)
        while size > context and sizes:
            size -= sizes.pop(0)
        answer = (LOOK if next(taken) <= steps else say("done")) if seen[-1] else say("What do you want?")
        return answer.using(size if size <= context else cuts_to, 10)

    return reply


@pytest.mark.parametrize(("told", "cuts_to"), [(4096, 4096), (4096, 2051), (0, 4096)])
async def test_a_goal_that_ollama_cuts_off_fails_and_names_the_setting(bench, told, cuts_to):
    bench.model.ollama_context = told
    bench.model.script = ollama(0, 4096, [], cuts_to=cuts_to)
    outcome = await bench.run_goal(goal="word " * 5000)
    assert (outcome.failure, outcome.summary) == ("repairable", "")
    assert "OLLAMA_CONTEXT_LENGTH" in outcome.message
    assert bench.host.spent == bench.model.tokens


@pytest.mark.parametrize("told", [4096, 0])
async def test_a_conversation_that_outgrows_ollamas_context_keeps_its_goal(bench, told):
    (bench.workspace / "big.txt").write_text(LINE * 60)
    bench.model.ollama_context = told
    bench.model.script = ollama(8, 4096, whole := [], cuts_to=4096)
    outcome = await bench.run_goal(goal=GOAL)
    assert outcome.summary == "done", outcome.message
    assert all(whole)
