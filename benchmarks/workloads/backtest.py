"""A draft replayed over a file of events, by the command."""

import json
from pathlib import Path

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed
from benchmarks.meter import Meter
from benchmarks.results import Scaling, Unit

_ONE_MATCH_IN = 10


async def backtest(bench: Bench) -> list[Scaling]:
    """`reactor backtest` over a file of events, of which one in ten matches; the whole command is timed"""
    meter = Meter("backtest, with the command's own start", "events", Unit.RATE, limit=50_000)
    folder = bench.folder()
    conditions = [daemon.equals("$.action", "opened"), {"field": "$.size", "op": "gte", "value": 0}]
    (folder / "draft.yaml").write_text(daemon.rules_text([daemon.hook_rule("draft", conditions=conditions)]))
    for count in bench.sizes(100_000):
        with (folder / "events.jsonl").open("w") as file:
            for n in range(count):
                action = "closed" if n % _ONE_MATCH_IN else "opened"
                payload = {"repo": f"r{n % 100}", "action": action, "size": n, "sender": {"login": "sender"}}
                print(json.dumps({"time": 1_700_000_000 + n, "payload": payload}), file=file)
        for _ in bench.rounds:
            meter.note(count, count / await timed(_replay(folder, count)))
    return [meter.row]


async def _replay(folder: Path, events: int) -> None:
    (report,) = await daemon.cli(folder, "backtest", "draft.yaml", "--events", "events.jsonl")
    expect("events and runs", (report["events"], report["runs"]), (events, events // _ONE_MATCH_IN))
