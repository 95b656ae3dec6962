"""The keys of a rule that shape its runs, and a change of its name."""

import json
from collections.abc import Mapping
from itertools import repeat

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed, until
from benchmarks.daemon import Daemon, Rule
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.model import open_model
from benchmarks.results import Scaling, Unit

_MANY_GOALS = {"overlap": "parallel", "budget": {"runs_per_day": 10_000}}


async def rule_keys(bench: Bench) -> list[Scaling]:
    """`for_each`, `when`, `run` sources, `output`, `session`, and a rename"""
    return [await row(bench) for row in (_for_each, _when, _run_sources, _output, _session, _rename)]


async def _time_event(
    bench: Bench,
    meter: Meter,
    size: int,
    rules: list[Rule],
    *,
    payload: object = None,
    events: int = 1,
    runs: int = 1,
    env: Mapping[str, str] | None = None,
) -> Daemon:
    """From the first event until all runs have ended. A round that is not timed comes first."""
    async with daemon.start(bench, rules, env=env) as reactor:
        requests = [reactor.post(json.dumps(payload or {}).encode())] * events
        await reactor.seconds_to_finish(requests, runs, senders=1)
        for _ in bench.rounds:
            await meter.take(
                reactor, size, in_milliseconds(reactor.seconds_to_finish(requests, runs, senders=1))
            )
        reactor.confirm_succeeded(runs * (1 + len(bench.rounds)))
    return reactor


def _meter(work: str, counting: str, fair_growth: float = 10) -> Meter:
    return Meter(work, counting, Unit.MILLISECONDS, fair_growth=fair_growth)


async def _for_each(bench: Bench) -> Scaling:
    meter = _meter("`for_each`: a run for each item", "items")
    rule = daemon.hook_rule("each", for_each="$.items", actions=[{"kind": "log", "text": "{{ item.id }}"}])
    for count in bench.sizes(1000):
        items = [{"id": number, "title": f"Item {number}"} for number in range(count)]
        await _time_event(bench, meter, count, [rule], payload={"items": items}, runs=count)
    return meter.row


async def _when(bench: Bench) -> Scaling:
    meter = _meter("`when`: one action runs, and the others are skipped", "actions")
    for count in bench.sizes(10):
        actions = [{**daemon.LOG[0], "when": [daemon.equals("$.payload.n", n)]} for n in range(count)]
        reactor = await _time_event(
            bench, meter, count, [daemon.hook_rule("one", actions=actions)], payload={"n": 0}
        )
        expect("log lines", len(reactor.logged("action.log")), 1 + len(bench.rounds))
    return meter.row


async def _run_sources(bench: Bench) -> Scaling:
    meter = _meter("`run` sources with a glob: one of them follows each of 300 runs", "rules", fair_growth=1)
    for count in bench.sizes(1000):
        followers: list[Rule] = [
            daemon.hook_rule(f"after-{n}", source={"kind": "run", "rule": f"job-{n}-*"}) for n in range(count)
        ]
        await _time_event(
            bench, meter, count, [daemon.hook_rule("job-0-first"), *followers], events=300, runs=600
        )
    return meter.row


def _goal_rule(**keys: object) -> Rule:
    return {"name": "goal", "source": daemon.ON_HOOK, "goal": "Do it.", "guards": _MANY_GOALS, **keys}


async def _output(bench: Bench) -> Scaling:
    meter = _meter("`output`: a goal with a typed result", "items")
    rule = _goal_rule(output={"hosts": [{"name": "string", "load": "number"}]})
    for count in bench.sizes(100):
        result = json.dumps({"hosts": [{"name": f"host-{n}", "load": n} for n in range(count)]})
        async with open_model(lambda _: [], answer=f"Done.\n```json\n{result}\n```") as (_, env):
            await _time_event(bench, meter, count, [rule], env=env)
    return meter.row


async def _session(bench: Bench) -> Scaling:
    meter = _meter("`session`: a goal that goes on with its thread", "earlier turns")
    rule = _goal_rule(session="thread-{{ payload.thread }}")
    async with open_model(lambda _: []) as (model, env), daemon.start(bench, [rule], env=env) as reactor:
        for turns in bench.sizes(10):
            request = reactor.post(json.dumps({"thread": turns}).encode())
            await reactor.seconds_to_finish(repeat(request, turns), turns, senders=1)
            for _ in bench.rounds:
                await meter.take(
                    reactor, turns, in_milliseconds(reactor.seconds_to_finish([request], 1, senders=1))
                )
            expect(
                "whether earlier turns are sent",
                model.arrivals[-1].body.count(b'"assistant"') >= min(turns, 10),
                True,
            )
        reactor.confirm_succeeded(await reactor.finished())
    return meter.row


async def _rename(bench: Bench) -> Scaling:
    meter, real_runs = _meter("a rename, until the rule has its history", "runs"), 1000
    for count in bench.sizes(10_000):
        async with daemon.start(bench, [daemon.hook_rule("name-0")]) as reactor:
            await reactor.seconds_to_finish(repeat(reactor.post(b"{}"), real_runs), real_runs)
        reactor.stored.repeat_history(count // real_runs)
        async with daemon.start(bench, [daemon.hook_rule("name-0")], reactor.folder) as reactor:
            for turn in bench.rounds:
                await reactor.until_calm()
                await meter.take(
                    reactor, count, in_milliseconds(timed(_rename_to(f"name-{turn + 1}", reactor)))
                )
    return meter.row


async def _rename_to(name: str, reactor: Daemon) -> None:
    async def has_history() -> bool:
        return bool((await reactor.api("runs?limit=1"))[0]["rule"] == name)

    (reactor.folder / "rules" / "0.yaml").write_text(daemon.rules_text([daemon.hook_rule(name)]))
    await until("the rename", has_history, every=0.01)
