"""What the daemon costs before any work comes: time to start, memory, and idle processor time."""

import asyncio
import json
from functools import partial

from benchmarks import daemon
from benchmarks.bench import Bench, until
from benchmarks.peers import ansible_rulebook, go_webhook, node_red
from benchmarks.results import Comparison, Unit, compare
from benchmarks.server import Serve, Setup
from benchmarks.sink import open_sink

_MANY = 10_000
_NOTICE_REST = 6.0  # The child that runs Apprise ends after five idle seconds.


async def start(bench: Bench) -> list[Comparison]:
    """from launch to the first accepted event, and memory then, with 1 and with 10,000 rules"""
    rows: list[Comparison] = []
    for rules, label in ((1, "1 rule"), (_MANY, f"{_MANY:,} rules")):
        serves: list[Serve] = [partial(daemon.serve, profile_as=f"start {rules}")]
        if bench.peers:
            serves += [node_red.serve, go_webhook.serve, *([ansible_rulebook.serve] if rules == 1 else [])]
        seconds: dict[str, list[float]] = {}
        memory: dict[str, list[float]] = {}
        for serve in serves if rules == 1 else ():
            async with serve(bench, Setup()):  # Fills the file cache and the bytecode caches.
                pass
        for _ in bench.rounds:
            for serve in serves:
                async with serve(bench, Setup(rules)) as server:
                    await asyncio.sleep(0.5)
                    seconds.setdefault(server.name, []).append(server.seconds_to_ready)
                    memory.setdefault(server.name, []).append(server.child.mebibytes())
        rows += compare(f"start to ready, {label}", Unit.SECONDS, seconds, {"Node-RED": 1})
        rows += compare(f"memory when ready, {label}", Unit.MEBIBYTES, memory, {"Node-RED": 1})
    return rows


async def idle(bench: Bench) -> list[Comparison]:
    """memory at rest with 1 rule, also after a notice, and processor time at rest with 10,000"""
    seconds = bench.pick(8, quick=3)
    leap_days = [
        {
            "name": f"job-{number}",
            "source": {"kind": "cron", "cron": f"{number % 60} {number // 60 % 60} {number // 3600} 29 2 *"},
            "actions": daemon.LOG,
        }
        for number in range(_MANY // 2)
    ]
    async with (
        daemon.serve(bench, Setup()) as small,
        daemon.start(bench, [*daemon.repo_rules(Setup(_MANY // 2)), *leap_days]) as large,
    ):
        await asyncio.sleep(2)
        shares, memory = [], []
        for _ in bench.rounds:
            async with large.profiled("idle"):
                before = large.child.cpu_seconds()
                await asyncio.sleep(seconds)
                shares.append((large.child.cpu_seconds() - before) / seconds * 100)
            memory.append(small.child.mebibytes())
    return [
        Comparison("memory at rest, 1 rule", Unit.MEBIBYTES, memory, limit=80),
        *await _after_notices(bench),
        Comparison(f"{_MANY:,} idle rules, half webhook and half cron", Unit.CORE, shares, limit=0.5),
    ]


async def _after_notices(bench: Bench) -> list[Comparison]:
    """A rule fails, and the owner is told. The memory includes that of the daemon's children."""
    failing = daemon.hook_rule("job", retries=0, actions=[{"kind": "log", "text": "{{ payload.missing }}"}])
    rows = []
    async with open_sink(_answer_as_telegram) as sink:
        telegram = {"kind": "telegram", "token": "1234:token", "chat_id": 1, "api_url": sink.url}
        for way, env in {
            "Apprise": {"REACTOR_NOTIFY": sink.url.replace("http", "json")},
            "the chat": {"REACTOR_CHAT": json.dumps(telegram)},
        }.items():
            async with daemon.start(bench, [failing], env=env) as server:
                await server.seconds_to_finish([server.post(b"{}")], runs=1)
                await until("the notice", partial(_has_sent_notice, server))
                await asyncio.sleep(_NOTICE_REST)
                memory = [server.child.mebibytes()]
            rows.append(
                Comparison(f"memory at rest, after a notice by {way}", Unit.MEBIBYTES, memory, limit=80)
            )
    return rows


async def _has_sent_notice(server: daemon.Daemon) -> bool:
    return bool(server.logged("notice.sent"))


def _answer_as_telegram(request: bytes) -> bytes:
    return json.dumps({"ok": True, "result": {"message_id": 1} if b'"text"' in request else []}).encode()
