"""Conditions that no equality can index, and state kept for very many keys."""

import json
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.daemon import Rule, equals
from benchmarks.meter import Meter, per_second
from benchmarks.results import Scaling, Unit
from benchmarks.server import NO_REPO, event_body

_ONE_MATCH_IN = 50


class _Kind(NamedTuple):
    name: str
    condition: Callable[[int], Rule]
    events: int = 3000


def _leaf(field: str, op: str, value: object) -> Rule:
    return {"field": field, "op": op, "value": value}


_KINDS = (
    _Kind("`gt`", lambda n: _leaf("$.amount", "gt", 10_000 + n)),
    _Kind("`contains`", lambda n: _leaf("$.message", "contains", f"fault {n};")),
    _Kind("`matches`", lambda n: _leaf("$.message", "matches", rf"fault\s+{n};.*(disk|net)")),
    _Kind("filter", lambda n: {"field": f"$.jobs[?@.name == 'job-{n}' && @.tries > 2]", "op": "exists"}),
    _Kind("`any`", lambda n: {"any": [equals("$.repo", f"r{n}"), _leaf("$.amount", "gte", 10_000.5 + n)]}),
    _Kind("`not`", lambda n: {"not": _leaf("$.amount", "lte", 10_000 + n)}, events=100),
)


def _event(serial: int) -> bytes:
    """Under every kind of condition, one in fifty matches rule 0 alone, and the others no rule."""
    if serial % _ONE_MATCH_IN == 0:
        jobs = [{"name": "job-0", "tries": 3}]
        return event_body(NO_REPO, amount=10_000.5, message="a fault 0; on the disk", jobs=jobs)
    jobs = [{"name": f"job-{serial + n}", "tries": n} for n in range(3)]
    return event_body(NO_REPO, amount=serial, message=f"fault {serial} is over on the net", jobs=jobs)


async def conditions(bench: Bench) -> list[Scaling]:
    """events a second against many `gt`, `contains`, `matches`, filter, `any` and `not` rules"""
    rows = []
    for kind in _KINDS:
        meter = Meter(f"events against {kind.name} rules", "rules", Unit.RATE, fair_growth=10)
        bodies, runs = list(map(_event, range(kind.events))), kind.events // _ONE_MATCH_IN
        for count in bench.sizes(1000):
            rules = (daemon.hook_rule(f"rule-{n}", conditions=[kind.condition(n)]) for n in range(count))
            async with daemon.start(bench, rules) as reactor:
                requests = list(map(reactor.post, bodies))
                for _ in bench.rounds:
                    seconds = reactor.seconds_to_finish(requests, runs)
                    await meter.take(reactor, count, per_second(kind.events, seconds))
                reactor.confirm_succeeded(runs * len(bench.rounds))
        rows.append(meter.row)
    return rows


async def keys(bench: Bench) -> list[Scaling]:
    """a `changed` rule that keeps a baseline for each of 100,000 keys, which is the default limit"""
    rule = daemon.hook_rule("hosts", key="$.host", conditions=[{"field": "$.state", "op": "changed"}])
    meter = Meter("events for a `changed` rule with a `key`", "keys", Unit.RATE)
    restart = Meter("start with a baseline for each key", "keys", Unit.SECONDS, fair_growth=10)
    for count in bench.sizes(10_000):
        folder = bench.folder()
        async with daemon.start(bench, [rule], folder) as reactor:
            # Each round adds its share of the keys.
            for turn in bench.rounds:
                requests = [reactor.post(_host(n, "up")) for n in range(turn, count, len(bench.rounds))]
                seconds = reactor.seconds_to_finish(requests, 0)
                await meter.take(reactor, count, per_second(len(requests), seconds))
        for turn in bench.rounds:
            async with daemon.start(bench, [rule], folder) as reactor:
                restart.note(count, reactor.seconds_to_ready)
                changes = [reactor.post(_host(n, "down")) for n in range(turn, count, count // 100)]
                await reactor.seconds_to_finish(changes, 100)
                reactor.confirm_succeeded(100 * (turn + 1))
    return [meter.row, restart.row]


def _host(number: int, state: str) -> bytes:
    return json.dumps({"host": f"host-{number}", "state": state}).encode()
