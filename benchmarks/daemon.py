"""The real daemon, with default settings and its log in a file."""

import json
import os
import sys
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from benchmarks.bench import ROOT, Bench, Invalid, expect, reach, until
from benchmarks.burst import sleep_until
from benchmarks.children import Child, Command, output_of, spawn
from benchmarks.load import CONNECTIONS, send
from benchmarks.profile import profile
from benchmarks.server import HOOK, Action, Server, Setup
from benchmarks.stored import Stored
from benchmarks.wire import ask, encode
from reactor.home import Home

Rule = Mapping[str, object]
COMMAND = (sys.executable, "-m", "reactor")
ON_HOOK = {"kind": "webhook", "path": HOOK.removeprefix("/hooks/")}
PARALLEL = {"overlap": "parallel"}
LOG = [{"kind": "log", "text": "seen"}]
_CALM_LOOK = 0.1
_CALM_SHARE = 0.25


def rules_text(rules: Iterable[Rule]) -> str:
    """YAML with a line for each key of a rule, as people write it."""
    blocks = ("\n  ".join(f"{key}: {json.dumps(value)}" for key, value in rule.items()) for rule in rules)
    return "".join(f"- {block}\n" for block in blocks)


def post_to(url: str) -> list[Rule]:
    return [{"kind": "webhook", "url": url}]


def hook_rule(name: str, **keys: object) -> Rule:
    return {"name": name, "source": ON_HOOK, "guards": PARALLEL, "actions": LOG, **keys}


def equals(field: str, value: object) -> Rule:
    return {"field": field, "op": "eq", "value": value}


def repo_rules(setup: Setup) -> list[Rule]:
    keys = {
        Action.WEBHOOK: {"url": setup.sink},
        Action.LOG: {"text": "{{ payload.repo }} was {{ payload.action }}"},
        Action.SHELL: {"run": "true"},
    }
    actions = [{"kind": setup.action, **keys[setup.action]}]
    return [
        hook_rule(repo, conditions=[equals("$.repo", repo), equals("$.action", "opened")], actions=actions)
        for repo in setup.repos
    ]


def environment(folder: Path) -> dict[str, str]:
    """None of the user's own settings or model keys."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}
    return {**kept, "REACTOR_HOME": str(folder / "home"), "PYTHONPATH": str(ROOT)}


async def cli(folder: Path, *arguments: object) -> Any:
    return json.loads(await output_of([*COMMAND, *arguments, "--json"], folder, environment(folder)))


class Daemon(Server):
    name = "Reactor"

    def __init__(self, bench: Bench, child: Child, folder: Path) -> None:
        super().__init__(child, 0)
        self._bench = bench
        self.folder = folder
        self.agent_folder = folder / "work"
        self.home = Home(folder / "home")
        self.stored = Stored(self.home.database)

    async def until_listening(self) -> None:
        address = self.home.path / "daemon.json"

        async def announced() -> bool:
            self.child.require_alive()
            return address.exists()

        await until("Reactor to start", announced)
        self.seconds_to_ready = time.perf_counter() - self.child.began
        self.port = int(json.loads(address.read_text())["url"].rpartition(":")[2])
        self.headers |= self.bearer("webhook")

    def bearer(self, role: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {(self.home.path / f'{role}.token').read_text().strip()}"}

    async def fetch(self, path: str, method: str = "GET", body: object = None, **headers: str) -> bytes:
        headers = {"Content-Type": "application/json", **self.bearer("owner"), **headers}
        content = b"" if body is None else json.dumps(body).encode()
        reply = await ask(self.port, encode(method, self.port, path, headers, content))
        if reply.status != 200:
            raise Invalid(f"{method} {path} gave {reply.status}: {reply.body[:300]!r}")
        return reply.body

    async def api(self, path: str, method: str = "GET") -> Any:
        return json.loads(await self.fetch(f"/api/{path}", method))

    async def call_tool(self, name: str, arguments: Rule) -> str:
        """Calls an MCP tool, as an agent that works in `agent_folder`."""
        self.agent_folder.mkdir(exist_ok=True)
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        body = {**call, "params": {"name": name, "arguments": arguments}}
        headers = {
            "Accept": "application/json, text/event-stream",
            "Reactor-Folder": quote(str(self.agent_folder)),
        }
        answer = json.loads(await self.fetch("/mcp", "POST", body, **headers, **self.bearer("agent")))
        if "error" in answer or answer["result"].get("isError"):
            raise Invalid(f"{name} answered {answer}")
        return str(answer["result"]["content"][0]["text"])

    def logged(self, event: str) -> list[dict[str, Any]]:
        lines = self.child.output.read_text().splitlines()
        return [json.loads(line) for line in lines if f'"{event}"' in line]

    async def finished(self) -> int:
        self.child.require_alive()
        return self.stored.ended()

    async def until_finished(self, runs: int, every: float = 0.01) -> None:
        await reach("finished runs", self.finished, runs, every)

    async def until_calm(self) -> float:
        """Seconds for which it stays busy with work that shows nowhere outside."""
        began = busy = time.perf_counter()
        used = self.child.cpu_seconds()

        async def calm() -> bool:
            nonlocal busy, used
            before, used = used, self.child.cpu_seconds()
            if used - before > _CALM_SHARE * _CALM_LOOK:
                busy = time.perf_counter()
            return time.perf_counter() - busy > 4 * _CALM_LOOK

        await until("Reactor to come to rest", calm, every=_CALM_LOOK)
        return busy - began

    async def seconds_to_finish(
        self, requests: Iterable[bytes], runs: int, senders: int = CONNECTIONS
    ) -> float:
        """From the first request until all are answered, and the runs that they start have ended."""
        wanted, began = await self.finished() + runs, time.perf_counter()
        await send(self, requests, senders)
        await self.until_finished(wanted, every=0.002 if runs == 1 else 0.01)
        return time.perf_counter() - began

    def confirm_succeeded(self, runs: int) -> None:
        expect("Reactor's stored runs", self.stored.statuses(), {"succeeded": runs} if runs else {})

    def confirm_stored(self, accepted: int) -> None:
        if (stored := self.stored.events()) < accepted:
            raise Invalid(f"Reactor accepted {accepted:,} events but stored {stored:,}")

    def profiled(self, label: str) -> AbstractAsyncContextManager[None]:
        return profile(self._bench, self.child, label)


@asynccontextmanager
async def start(
    bench: Bench,
    rules: Iterable[Rule],
    folder: Path | None = None,
    *,
    a_file: int = 10_000,
    profile_as: str = "",
    env: Mapping[str, str] | None = None,
    command: Command = (*COMMAND, "serve", "rules", "--port", 0),
) -> AsyncIterator[Daemon]:
    """The folder holds the home, and `rules/` with the rules in `0.yaml`, `1.yaml` and so on."""
    folder = folder or bench.folder()
    rules = list(rules)
    (folder / "rules").mkdir(exist_ok=True)
    for number, first in enumerate(range(0, len(rules), a_file)):
        (folder / "rules" / f"{number}.yaml").write_text(rules_text(rules[first : first + a_file]))
    env = {**environment(folder), **bench.env, **(env or {})}
    with spawn(command, folder, env) as child:
        daemon = Daemon(bench, child, folder)
        if profile_as:
            async with daemon.profiled(profile_as):
                await daemon.until_listening()
        else:
            await daemon.until_listening()
        yield daemon
        child.require_alive()
        if (loaded := sum((await daemon.api("status"))["rules"].values())) < len(rules):
            raise Invalid(f"only {loaded:,} of {len(rules):,} rules were loaded")


@asynccontextmanager
async def serve(bench: Bench, setup: Setup, profile_as: str = "") -> AsyncIterator[Daemon]:
    async with start(bench, repo_rules(setup), profile_as=profile_as) as daemon:
        await daemon.until_ready()
        yield daemon


async def burst(bench: Bench, jobs: int, due: int) -> float:
    """Seconds from the time at which that many cron rules are due until the last one acts."""
    daily = f"{datetime.fromtimestamp(due, UTC):%-S %-M %-H} * * *"
    source = {"kind": "cron", "cron": daily, "timezone": "UTC"}
    rules = ({"name": f"job-{number}", "source": source, "actions": LOG} for number in range(jobs))
    async with start(bench, rules) as reactor:
        async with reactor.profiled("cron"):
            await sleep_until(due)
            await reactor.until_finished(jobs)
        reactor.confirm_succeeded(jobs)
        # The action's own line, as with the peers: the run's `started_at` is earlier.
        lines = reactor.logged("action.log")
        expect("rules that acted", len({line["rule"] for line in lines}), jobs)
        return max(datetime.fromisoformat(line["time"]).timestamp() for line in lines) - due
