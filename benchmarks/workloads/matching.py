"""Conditions that no equality can index, rules that remember, and state kept for very many keys."""

import json
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import daemon
from benchmarks.bench import Bench
from benchmarks.daemon import Rule, equals
from benchmarks.meter import Meter, per_second
from benchmarks.results import Comparison, Scaling, Unit
from benchmarks.server import NO_REPO, event_body

_ONE_MATCH_IN = 50
_EVENTS = 3000


class _Kind(NamedTuple):
    name: str
    condition: Callable[[int], Rule]


def _leaf(field: str, op: str, value: object = None) -> Rule:
    return {"field": field, "op": op} | ({} if value is None else {"value": value})


_KINDS = (
    _Kind("`gt`", lambda n: _leaf("$.amount", "gt", 10_000 + n)),
    _Kind("`contains`", lambda n: _leaf("$.message", "contains", f"fault {n};")),
    _Kind("`matches`", lambda n: _leaf("$.message", "matches", rf"fault\s+{n};.*(disk|net)")),
    _Kind("filter", lambda n: {"field": f"$.jobs[?@.name == 'job-{n}' && @.tries > 2]", "op": "exists"}),
    _Kind("`any`", lambda n: {"any": [equals("$.repo", f"r{n}"), _leaf("$.amount", "gte", 10_000.5 + n)]}),
    _Kind("`not`", lambda n: {"not": _leaf("$.amount", "lte", 10_000 + n)}),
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
        bodies, runs = list(map(_event, range(_EVENTS))), _EVENTS // _ONE_MATCH_IN
        for count in bench.sizes(1000):
            rules = (daemon.hook_rule(f"rule-{n}", conditions=[kind.condition(n)]) for n in range(count))
            async with daemon.start(bench, rules) as reactor:
                requests = list(map(reactor.post, bodies))
                for _ in bench.rounds:
                    seconds = reactor.seconds_to_finish(requests, runs)
                    await meter.take(reactor, count, per_second(_EVENTS, seconds))
                reactor.confirm_succeeded(runs * len(bench.rounds))
        rows.append(meter.row)
    return rows


def _if(*conditions: Rule, **keys: object) -> Rule:
    return {"conditions": list(conditions), **keys}


def _unless(*conditions: Rule) -> Rule:
    return _if({"not": list(conditions)})


_NOT_OK = _leaf("$.status", "ne", "ok")
_NEGATIONS: dict[str, Callable[[int], Rule]] = {
    "one `ne`": lambda n: _if(_NOT_OK),
    "an own `ne` and a shared one": lambda n: _if(_leaf("$.repo", "ne", f"r{n}"), _NOT_OK),
    "`ne` on 100 fields": lambda n: _if(_leaf(f"$.parts.p{n % 100}", "ne", 0)),
    "`ne` with a wildcard": lambda n: _if(_leaf("$.labels[*].name", "ne", f"label-{n % 6}")),
    "`not in`": lambda n: _unless(_leaf("$.code", "in", [f"own-{n}", "200", 204])),
    "`not contains`": lambda n: _unless(_leaf("$.message", "contains", ("is over", "fault", "net")[n % 3])),
    "`not matches`": lambda n: _unless(_leaf("$.message", "matches", rf"fault \d+ is over|own {n % 20}")),
    "`not exists`": lambda n: _unless(_leaf(f"$.parts.p{n % 20}", "exists")),
    "`not gt`": lambda n: _unless(_leaf("$.amount", "gt", -1 - n)),
    "`not any`": lambda n: _unless({"any": [equals("$.repo", f"r{n}"), equals("$.status", "ok")]}),
    "`not all`": lambda n: _unless(_leaf("$.amount", "gte", -n), _leaf("$.amount", "lt", 10_000 + n)),
}
_REMEMBERING: dict[str, Callable[[int], Rule]] = {
    "`changed`": lambda n: _if(equals("$.repo", f"r{n}"), _leaf("$.status", "changed")),
    "`changed` on own fields": lambda n: _if(_leaf(f"$.parts.p{n}", "changed")),
    "`changed` with a `key`": lambda n: _if(_leaf("$.status", "changed"), key="$.host"),
    "`increased`": lambda n: _if(_leaf("$.code", "increased")),
    "`added`": lambda n: _if({"field": "$.labels[*]", "op": "added", "by": "$.name"}),
    "`trigger: edge`": lambda n: _if(_leaf("$.amount", "gt", 10_000 + n), trigger="edge"),
    "`for` with a `key`": lambda n: {**_if(_leaf("$.amount", "gt", 10_000 + n), key="$.amount"), "for": "1h"},
    "`count`": lambda n: _if(_NOT_OK, count=5, within="1h"),
    "`silence`": lambda n: _if(equals("$.repo", f"r{n}"), silence="1h"),
}


def _quiet_event(serial: int) -> bytes:
    """It matches no rule and moves no baseline, though no two are alike."""
    return event_body(
        NO_REPO,
        status="ok",
        code=200,
        host=f"host-{serial % 3}",
        amount=serial,
        message=f"fault {serial} is over on the net",
        parts={f"p{n}": 0 for n in range(100)},
    )


async def _against_one_rule(bench: Bench, kinds: dict[str, Callable[[int], Rule]]) -> list[Comparison]:
    """The two daemons take turns, so that both meet the same load of the machine."""
    rows, many = [], bench.pick(10_000, quick=200)
    bodies = list(map(_quiet_event, range(bench.pick(_EVENTS, quick=200))))
    for name, keys_of in kinds.items():
        rules = [daemon.hook_rule(f"rule-{n}", **keys_of(n)) for n in range(many)]
        async with daemon.start(bench, rules) as large, daemon.start(bench, rules[:1]) as small:
            rates: dict[daemon.Daemon, list[float]] = {large: [], small: []}
            for reactor in rates:  # The first event of each host is its baseline.
                await reactor.seconds_to_finish(map(reactor.post, bodies[:10]), 0)
            for _ in bench.rounds:
                for reactor, samples in rates.items():
                    requests = list(map(reactor.post, bodies))
                    samples.append(await per_second(len(bodies), reactor.seconds_to_finish(requests, 0)))
            large.confirm_succeeded(0)
        work = f"events that move none of {many:,} rules with {name}"
        rows.append(Comparison(work, Unit.RATE, rates[large], "Reactor, 1 rule", rates[small], 0.5))
    return rows


async def negations(bench: Bench) -> list[Comparison]:
    """events a second that match none of 10,000 rules with only `ne` or `not`, beside one such rule"""
    return await _against_one_rule(bench, _NEGATIONS)


async def remembering(bench: Bench) -> list[Comparison]:
    """events a second that move none of 10,000 rules with a baseline or a pattern, beside one such rule"""
    return await _against_one_rule(bench, _REMEMBERING)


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
