"""Many polls, all of which read at the start."""

import time

from benchmarks import daemon
from benchmarks.bench import Bench, expect
from benchmarks.meter import Meter
from benchmarks.results import Scaling, Unit
from benchmarks.server import event_body
from benchmarks.sink import Sink, open_sink


async def polls(bench: Bench) -> list[Scaling]:
    """1,000 `http-poll` rules read and act once: each with its own URL, and all sharing one request"""
    return [
        await _row(bench, "polls of different URLs: all have read and acted", shared=False),
        await _row(bench, "polls of one URL: all have acted on one request", shared=True),
    ]


async def _row(bench: Bench, work: str, *, shared: bool) -> Scaling:
    meter, page = Meter(work, "rules", Unit.SECONDS, fair_growth=10), event_body("r0")
    for count in bench.sizes(1000):
        for _ in bench.rounds:
            async with open_sink(lambda _: page) as sink:
                rules = (
                    {
                        "name": f"poll-{n}",
                        "source": {
                            "kind": "http-poll",
                            "url": f"{sink.url}/{0 if shared else n}",
                            "every": "1h",
                        },
                        "conditions": [daemon.equals("$.action", "opened")],
                        "actions": daemon.LOG,
                    }
                    for n in range(count)
                )
                async with daemon.start(bench, rules) as reactor:
                    await meter.take(reactor, count, _since_first_request(reactor, sink, count))
                    reactor.confirm_succeeded(count)
                    expect("requests", len(sink.arrivals), 1 if shared else count)
    return meter.row


async def _since_first_request(reactor: daemon.Daemon, sink: Sink, runs: int) -> float:
    await reactor.until_finished(runs)
    return time.perf_counter() - sink.arrivals[0].time
