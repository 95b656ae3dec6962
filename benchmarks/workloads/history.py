"""Reading through the CLI, the MCP tools and the web pages, with a long history stored."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from benchmarks import daemon
from benchmarks.bench import Bench, expect, timed
from benchmarks.daemon import Daemon, Rule
from benchmarks.meter import Meter, in_milliseconds
from benchmarks.results import AT_ONCE, Scaling, Unit
from benchmarks.server import Setup

Question = Callable[[Daemon], Awaitable[None]]
_RULES = 100
_SETUP = Setup(_RULES - 1)
_REAL_RUNS = 2000
_ROOM = {"REACTOR_LIMITS__HISTORY_SIZE": "4GiB"}  # A million runs do not fit in the default.
_COMMANDS = ("list", "history", "history r1", "history r1 --status failed", "explain r1", "trace run-2")
_TOOLS: dict[str, dict[str, str]] = {
    "reactor_list": {},
    "reactor_status": {"name": "mine"},
    "reactor_history": {"name": "mine"},
    "reactor_explain": {"name": "mine"},
}
_PAGES = {
    "overview": ("overview", "activity?hours=169", "runs?limit=6"),
    "rules": ("rules?limit=51",),
    "rule": ("rules/r1", "rules/r1/explain", "runs?rule=r1&limit=8"),
    "runs": ("runs?limit=51",),
    "run": ("runs/run-2",),
}


async def history(bench: Bench) -> list[Scaling]:
    """CLI commands, MCP tools and the web pages' requests, with a million runs stored"""
    questions: list[tuple[str, Question]] = [
        *((f"`reactor {words}`", partial(_command, words)) for words in _COMMANDS),
        *((f"MCP `{tool}`", partial(_tool, tool, keys)) for tool, keys in _TOOLS.items()),
        *((f"the {page} page's requests", partial(_page, page)) for page in _PAGES),
    ]
    meters = [(Meter(work, "runs", Unit.MILLISECONDS, limit=AT_ONCE), ask) for work, ask in questions]
    first = Meter("the first MCP call after a start", "runs", Unit.MILLISECONDS)
    restart = Meter("start with a long history (`history_size` raised to 4 GiB)", "runs", Unit.SECONDS)
    *working, last = daemon.repo_rules(_SETUP)
    rules = [*working, {**last, "actions": [{"kind": "shell", "run": "false"}]}]
    folders = {count: await _home_with_history(bench, rules, count) for count in bench.sizes(100_000)}
    for _ in bench.rounds:
        for count, folder in folders.items():
            async with daemon.start(bench, rules, folder, env=_ROOM) as reactor:
                restart.note(count, reactor.seconds_to_ready)
                await first.take(reactor, count, in_milliseconds(timed(_tool("reactor_list", {}, reactor))))
                for meter, ask in meters:
                    await meter.take(reactor, count, in_milliseconds(timed(ask(reactor))))
            failed = count // _RULES
            expect("runs kept", reactor.stored.statuses(), {"succeeded": count - failed, "failed": failed})
    return [restart.row, first.row, *(meter.row for meter, _ in meters)]


async def _home_with_history(bench: Bench, rules: list[Rule], runs: int) -> Path:
    async with daemon.start(bench, rules) as reactor:
        # The tools show an agent only its own rules in full.
        await _tool(
            "reactor_define", {"name": "mine", "source": {"kind": "webhook"}, "actions": daemon.LOG}, reactor
        )
        bodies = [json.dumps({"repo": repo, "action": "opened"}).encode() for repo in _SETUP.repos]
        requests = [*map(reactor.post, bodies), reactor.post(b"{}", "/hooks/mine")]
        await reactor.seconds_to_finish(requests * (_REAL_RUNS // _RULES), _REAL_RUNS)
    reactor.stored.repeat_history(runs // _REAL_RUNS)
    return reactor.folder


async def _command(words: str, reactor: Daemon) -> None:
    answer = await daemon.cli(reactor.folder, *words.split())
    # r1 never fails, so that search goes through all that there is, and finds nothing.
    expect(f"whether `reactor {words}` finds something", bool(answer), "failed" not in words)


async def _tool(name: str, arguments: Rule, reactor: Daemon) -> None:
    expect(f"whether {name} shows the agent's rule", "mine" in await reactor.call_tool(name, arguments), True)


async def _page(page: str, reactor: Daemon) -> None:
    for path in ("attention", *_PAGES[page]):
        await reactor.fetch(f"/api/{path}")
