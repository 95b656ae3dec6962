"""Deliveries as large as real ones, and far larger."""

import hmac
import json
import secrets
from itertools import cycle, islice
from uuid import uuid4

from benchmarks import daemon
from benchmarks.bench import Bench, Skipped
from benchmarks.meter import Meter, per_second
from benchmarks.results import Scaling, Unit


async def github(bench: Bench) -> list[Scaling]:
    """signed GitHub deliveries, each with its own id, through to a finished `log` action"""
    bodies = [path.read_bytes() for path in sorted(bench.deliveries.glob("*.json"))]
    if not bodies:
        raise Skipped("give --deliveries a folder of GitHub payloads, such as those of octokit/webhooks")
    secret = secrets.token_hex()
    signed = [(body, "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()) for body in bodies]
    rule = daemon.hook_rule(
        "github",
        source={**daemon.ON_HOOK, "auth": {"kind": "github", "secret": "{{ env.HOOK_SECRET }}"}},
        conditions=[{"field": "$.sender.login", "op": "exists"}],
        actions=[{"kind": "log", "text": "from {{ payload.sender.login }}"}],
    )
    mean = sum(map(len, bodies)) / len(bodies) / 1000
    meter = Meter(f"signed GitHub deliveries of {mean:.0f} KB, to a finished action", "events", Unit.RATE)
    for count in bench.sizes(1000):
        async with daemon.start(bench, [rule], env={"HOOK_SECRET": secret}) as reactor:
            del reactor.headers["Authorization"]
            for _ in bench.rounds:
                requests = [
                    reactor.post(
                        body, headers={"X-Hub-Signature-256": mark, "X-GitHub-Delivery": str(uuid4())}
                    )
                    for body, mark in islice(cycle(signed), count)
                ]
                await meter.take(
                    reactor, count, per_second(count, reactor.seconds_to_finish(requests, count))
                )
            reactor.confirm_succeeded(count * len(bench.rounds))
    return [meter.row]


async def huge_body(bench: Bench) -> list[Scaling]:
    """one JSON body of 2 MB and of 20 MB, through to a finished `log` action"""
    rule = daemon.hook_rule(
        "huge",
        conditions=[daemon.equals("$.items[-1].state", "open")],
        actions=[{"kind": "log", "text": "{{ payload.items | length }} items"}],
    )
    meter = Meter(
        "one huge JSON body, to a finished action", "MB", Unit.SECONDS, fair_growth=10, may_stall=True
    )
    async with daemon.start(bench, [rule]) as reactor:
        await reactor.seconds_to_finish([reactor.post(_items(1))], 1, senders=1)
        for megabytes in (2, 20):
            request = reactor.post(_items(megabytes * 10_000))
            for _ in bench.rounds:
                await meter.take(reactor, megabytes, reactor.seconds_to_finish([request], 1, senders=1))
        reactor.confirm_succeeded(1 + 2 * len(bench.rounds))
    return [meter.row]


def _items(count: int) -> bytes:
    """100 bytes each."""
    items = [
        {"id": 10**6 + n, "state": "open", "tags": ["a", "b"], "title": f"{n:>033}"} for n in range(count)
    ]
    return json.dumps({"items": items}).encode()
