import asyncio
import json
import random

import pytest
from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from executor.agents.builtin import BuiltinBackend
from executor.agents.options import AgentOptions, ModelDefaults
from executor.agents.prices import listed_price
from executor.agents.token_bounds import text_bound
from executor.spend import Price
from tests.support.host import RecordingHost
from tests.support.model import call, completion, hang, raw, say

LOOK = call("read_file", path="big.txt")
PRICE = Price(input=1, output=2)


def text_size(value):
    """Every key and value at one token a byte: more than any tokenizer makes of a request."""
    if isinstance(value, dict):
        return sum(len(key) + text_size(member) for key, member in value.items())
    if isinstance(value, list):
        return sum(map(text_size, value))
    return len(str(value).encode())


async def test_the_input_bound_holds_at_one_token_a_byte(bench, provider):
    chance = random.Random(1)

    def costliest(request):
        text = "".join(chance.choices('a"\\\n世😀<|im_end|>', k=chance.choice([0, 5, 3000])))
        reply = (
            call("write_file", path="big.txt", content=text) + LOOK
            if len(request.tool_results) < 12
            else say("done")
        )
        return reply.using(text_size(request.body), 1)

    bench.model.script = costliest
    assert (await bench.run_goal(goal="世界 " * 500)).ending == "succeeded"
    assert len(bench.host.usages) == 7
    for reservation, usage in zip(bench.host.reservations, bench.host.usages, strict=True):
        assert usage.input <= reservation.input


@pytest.mark.parametrize(("kind", "loosest"), [("deepseek", 1.5), ("compatible", 5)])
async def test_the_bound_stays_near_the_count_in_a_long_conversation(bench, kind, loosest):
    bench.use_provider(kind)
    (bench.workspace / "big.txt").write_text("some words " * 500)
    await bench.run_goal(*[LOOK] * 12, say("done"))
    assert bench.host.reservations[-1].input < loosest * bench.host.usages[-1].input


async def test_an_unknown_server_that_undercounts_once_cannot_shrink_the_bound(bench):
    await bench.run_goal(LOOK.using(1, 1), say("done"), goal="word " * 2000)
    assert bench.host.reservations[1].input > bench.host.reservations[0].input > 10_000


@pytest.mark.parametrize("allowance", [100, 4000, 9000, 30_000])
@pytest.mark.parametrize("reply", [LOOK.using(1000, 10**6), LOOK.without_usage(), LOOK])
async def test_a_looping_model_never_spends_past_its_allowance(bench, allowance, reply):
    bench.host = host = RecordingHost(allowance)
    outcome = await bench.run_goal(reply)
    assert "tokens_per_run" in outcome.message
    assert bench.model.tokens <= host.spent <= allowance
    assert not host.unsettled
    assert [request.max_tokens for request in bench.model.requests] == [r.output for r in host.reservations]


async def test_a_good_reply_without_usage_costs_the_reservation(bench, protocol):
    outcome = await bench.run_goal(say("done").without_usage())
    assert outcome.ending == "succeeded", outcome.message
    assert bench.host.usages == [None]
    assert bench.host.steps_of("model")[0].data["tokens"] == bench.host.reservations[0].tokens


@pytest.mark.parametrize("counts", [(0, 0), (500, 0), (0, 3)])
async def test_usage_that_cannot_be_true_costs_the_reservation(bench, counts):
    await bench.run_goal(say("done").using(*counts))
    assert bench.host.usages == [None]


async def test_thoughts_that_a_server_counts_only_in_its_total_are_charged(bench):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 405}
    outcome = await bench.run_goal(completion({"content": "done"}, usage=usage))
    assert (outcome.summary, bench.host.spent) == ("done", 405), outcome.message


async def test_a_time_out_is_transient_and_costs_the_reservation(bench):
    await bench.run_goal()
    outcome = await bench.run_goal(hang(), agent={"timeout": "1s"})
    assert outcome.failure == "transient"
    assert "agent.timeout" in outcome.message
    assert bench.host.usages[1:] == [None]


async def test_a_cancelled_request_costs_the_reservation(bench, protocol):
    running = asyncio.create_task(bench.run_goal(hang()))
    while not (bench.model.requests or running.done()):
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert bench.host.usages == [None]
    assert bench.host.steps_of("model")[0].data["tokens"] == bench.host.spent


async def test_a_model_that_calls_a_tool_for_ever_fails_at_max_steps(bench):
    outcome = await bench.run_goal(LOOK, agent={"max_steps": 4})
    assert (outcome.ending, outcome.failure) == ("failed", "repairable")
    assert "agent.max_steps (4)" in outcome.message
    assert len(bench.model.requests) == 4


async def test_an_answer_in_the_last_step_counts(bench):
    assert (await bench.run_goal(LOOK, say("done"), agent={"max_steps": 2})).ending == "succeeded"


@pytest.mark.parametrize("reply", [say("All is"), call("write_file", path="half.txt", content="the first")])
async def test_a_reply_cut_off_by_the_cap_is_no_success_and_does_nothing(bench, protocol, reply):
    outcome = await bench.run_goal(reply.cut_off())
    assert (outcome.ending, outcome.failure) == ("failed", "repairable")
    assert "agent.max_output" in outcome.message
    assert not (bench.workspace / "half.txt").exists()
    assert bench.host.spent == bench.model.tokens


async def test_a_reply_cut_off_by_the_budget_names_the_budget(bench):
    bench.host = RecordingHost(6000)
    outcome = await bench.run_goal(say("All is").cut_off())
    assert outcome.ending != "succeeded"
    assert "tokens_per_run" in outcome.message
    assert len(bench.model.requests) == 1


async def test_a_listed_model_reserves_its_dearest_rate_and_settles_to_its_price(bench):
    bench.use_provider("anthropic")
    await bench.run_goal(say("done").using(1000, 100))
    listed = calc_price(PricedUsage(input_tokens=1000, output_tokens=100), "claude-sonnet-4-6")
    assert bench.host.usages[0].cost == pytest.approx(float(listed.total_price))
    assert bench.host.reservations[0].price.cost(1000, 100) > bench.host.usages[0].cost


async def test_the_owners_price_wins_over_the_list(bench):
    bench.use_provider("anthropic")
    await bench.run_goal(say("done").using(1000, 100), agent={"price": PRICE})
    assert (bench.host.reservations[0].price, bench.host.usages[0].cost) == (PRICE, PRICE.cost(1000, 100))


@pytest.mark.parametrize(
    ("price", "cost"),
    [
        (None, 100 * 3 + 5000 * 0.3 + 1000 * 3.75 + 10 * 15),
        ({"input": 2, "output": 8, "cache_read": 0.2, "cache_write": 2.5}, 200 + 1000 + 2500 + 80),
    ],
)
async def test_anthropic_is_asked_to_cache_and_cached_tokens_have_their_own_price(bench, price, cost):
    bench.use_provider("anthropic")
    usage = {"input_tokens": 100, "cache_read_input_tokens": 5000, "cache_creation_input_tokens": 1000}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    message |= {"content": [{"type": "text", "text": "done"}], "usage": usage | {"output_tokens": 10}}
    await bench.run_goal(raw(json.dumps(message).encode()), agent={"price": price})
    body, (used,) = bench.model.requests[0].body, bench.host.usages
    assert "cache_control" in body["system"][-1] and "cache_control" in body["messages"][-1]["content"][-1]
    assert (used.tokens, used.cost) == (6110, pytest.approx(cost / 1e6))
    assert bench.host.reservations[0].price.input >= (2.5 if price else 3.75)


@pytest.mark.parametrize(
    ("own", "defaults", "expected"),
    [
        (None, ModelDefaults(), None),
        (None, ModelDefaults("openai:no-such-model"), None),
        (None, ModelDefaults("ollama:llama3"), None),
        (None, ModelDefaults("gpt-4o", "http://127.0.0.1:1/v1"), None),
        (None, ModelDefaults("m", "http://127.0.0.1:1/v1", price=PRICE), PRICE),
        ("other", ModelDefaults("m", "http://127.0.0.1:1/v1", price=PRICE), None),
    ],
)
def test_a_price_is_never_guessed(own, defaults, expected):
    assert BuiltinBackend().price_bound(AgentOptions(model=own), defaults) == expected


@pytest.mark.parametrize(
    ("seller", "name"),
    [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-5.6"), ("deepseek", "deepseek-flash")],
)
@pytest.mark.parametrize("size", [1000, 900_000])
@pytest.mark.parametrize("cached", ["cache_write_tokens", "cache_read_tokens"])
def test_a_price_covers_long_contexts_and_cache_writes(seller, name, size, cached):
    usage = PricedUsage(input_tokens=size, output_tokens=500, **{cached: size - 1})
    price = calc_price(usage, name, provider_id=seller).total_price
    assert listed_price(name, provider=seller).cost(size, 500) >= float(price)


@pytest.mark.parametrize(("text", "least"), [("abc", 3), ("世界", 6), ("\ufdfa", 33), ("\ud800", 1)])
def test_text_is_bounded_by_its_bytes_even_once_normalised(text, least):
    assert text_bound(text) >= least
