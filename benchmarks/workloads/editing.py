"""An edit of one rule among many, from saving the file until the new version acts."""

import json

from benchmarks import daemon
from benchmarks.bench import Bench, timed, until
from benchmarks.load import deliver
from benchmarks.meter import Meter
from benchmarks.results import Scaling, Unit
from benchmarks.server import Setup, event_body
from benchmarks.wire import connect


async def edit(bench: Bench) -> list[Scaling]:
    """one rule among 10,000 is edited: with all in one file, and with 100 to a file"""
    return [
        # 100,000 rules would pass the limit on one file's size.
        await _row(bench, "one rule edited, all in one file", 1000, a_file=10_000),
        await _row(bench, "one rule edited, 100 to a file", 10_000, a_file=100),
    ]


async def _row(bench: Bench, work: str, size: int, a_file: int) -> Scaling:
    meter = Meter(work, "rules", Unit.SECONDS, fair_growth=10)
    for count in bench.sizes(size):
        async with daemon.start(bench, daemon.repo_rules(Setup(count)), a_file=a_file) as reactor:
            for turn in bench.rounds:
                await reactor.until_calm()
                await meter.take(reactor, count, timed(_edit(reactor, f"r{turn}")))
            await reactor.until_finished(len(bench.rounds))
            reactor.confirm_succeeded(len(bench.rounds))
    return meter.row


async def _edit(reactor: daemon.Daemon, repo: str) -> None:
    file = reactor.folder / "rules" / "0.yaml"
    file.write_text(file.read_text().replace(f'"value": "{repo}"', f'"value": "new-{repo}"'))
    async with connect(reactor.port) as connection:

        async def acts() -> bool:
            answer = await deliver(reactor, connection, reactor.post(event_body(f"new-{repo}")))
            return bool(json.loads(answer)["runs"])

        await until("the edit to take effect", acts, every=0.01)
