"""One rule far behind with its work, beside one that is not."""

import asyncio
import time
from itertools import repeat

from benchmarks import daemon
from benchmarks.bench import Bench, Invalid, expect, timed
from benchmarks.load import send
from benchmarks.meter import Meter, per_second
from benchmarks.results import Scaling, Unit
from benchmarks.server import event_body
from benchmarks.sink import Sink, open_sink

_ASKED = 20


async def backlog(bench: Bench) -> list[Scaling]:
    """100,000 runs wait on one rule (the default limit is 200,000), while another rule answers"""
    filling = Meter("a backlog on one rule: queueing", "runs", Unit.RATE)
    restart = Meter("a backlog on one rule: start", "runs", Unit.SECONDS, fair_growth=10)
    draining = Meter("a backlog on one rule: `shell` actions, one at a time", "runs", Unit.RATE)
    other = Meter(
        f"a backlog on one rule: another rule's worst of {_ASKED}", "runs", Unit.MILLISECONDS, limit=50
    )
    for count in bench.sizes(10_000):
        folder = bench.folder()
        gate, share = folder / "rules" / "open", -(-count // len(bench.rounds))
        async with open_sink() as sink:
            slow = [{"kind": "shell", "run": "test -e open || sleep 0.5"}]
            rules = [
                daemon.hook_rule("behind", guards={"overlap": "queue"}, actions=slow),
                daemon.hook_rule("prompt", source={"kind": "webhook"}, actions=daemon.post_to(sink.url)),
            ]
            async with daemon.start(bench, rules, folder) as reactor:
                for _ in bench.rounds:
                    sending = send(reactor, repeat(reactor.post(event_body("r0")), share))
                    await filling.take(reactor, count, per_second(share, timed(sending)))
            gate.touch()
            for _ in bench.rounds:
                async with daemon.start(bench, rules, folder) as reactor:
                    restart.note(count, reactor.seconds_to_ready)
                    await draining.take(reactor, count, _drain_rate(reactor))
                    await _ask_other(reactor, sink)  # The first POST loads the HTTP client.
                    await other.take(reactor, count, _worst_delay(reactor, sink))
            statuses = reactor.stored.statuses()
            expect("stored runs", sum(statuses.values()), (share + _ASKED + 1) * len(bench.rounds))
            if statuses.keys() != {"queued", "succeeded"}:
                raise Invalid(f"the backlog ran out, or runs went wrong: {statuses}")
    return [filling.row, restart.row, draining.row, other.row]


async def _drain_rate(reactor: daemon.Daemon) -> float:
    before, began = await reactor.finished(), time.perf_counter()
    await asyncio.sleep(0.5)
    return (await reactor.finished() - before) / (time.perf_counter() - began)


async def _ask_other(reactor: daemon.Daemon, sink: Sink) -> float:
    return await sink.delay_after(send(reactor, [reactor.post(b"{}", "/hooks/prompt")], connections=1))


async def _worst_delay(reactor: daemon.Daemon, sink: Sink) -> float:
    return max([await _ask_other(reactor, sink) for _ in range(_ASKED)])
