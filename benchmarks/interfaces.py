"""Makes one request through each interface that offers it, and times it."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks import daemon
from benchmarks.bench import PROGRAMS, Bench, Invalid
from benchmarks.children import output_of
from benchmarks.daemon import Daemon, Rule
from benchmarks.meter import Meter
from benchmarks.results import AT_ONCE, Feature, Interface, Unit

Call = tuple[str, Mapping[str, object]]
_EMBEDDED = (sys.executable, PROGRAMS / "embedded.py")


@dataclass(frozen=True)
class Request:
    """One feature, as each interface spells it. Every answer must hold the text `shows`."""

    feature: str
    size: int
    counting: str
    shows: str
    http: str
    """The method, and the path after /api."""
    body: object = None
    cli: str = ""
    mcp: Call | None = None
    python: Call | None = None
    page: Sequence[str] = ()
    """The paths that a page of the task centre reads."""
    is_instant: bool = True
    """It must answer at once at any size. Otherwise its time may grow as the size does."""
    before: Callable[[Daemon], Awaitable[object]] | None = None
    """Brings the daemon to where the request can be made."""


class Survey:
    """Gathers the figures of some requests, over several sizes."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._features: dict[str, Feature] = {}
        self._meters: dict[tuple[str, Interface], Meter] = {}

    @property
    def rows(self) -> list[Feature]:
        return list(self._features.values())

    async def ask_daemon(self, reactor: Daemon, requests: Sequence[Request]) -> None:
        await reactor.call_tool("reactor_list", {})  # The first call imports the MCP library.
        for interface in (Interface.CLI, Interface.HTTP, Interface.MCP, Interface.PAGE):
            await self._ask(reactor, interface, requests)

    async def ask_embedded(
        self, folder: Path, rules: Sequence[Rule], requests: Sequence[Request], env: Mapping[str, str]
    ) -> None:
        """Opens the home of a daemon that has stopped."""
        async with daemon.start(self._bench, rules, folder, env=env, command=_EMBEDDED) as reactor:
            await reactor.until_calm()  # After a start, it loads the libraries of its agents.
            await self._ask(reactor, Interface.PYTHON, requests)

    async def _ask(self, reactor: Daemon, interface: Interface, requests: Sequence[Request]) -> None:
        for _ in self._bench.rounds:
            for request in (each for each in requests if getattr(each, interface.name.lower())):
                if request.before:
                    await request.before(reactor)
                figure = _milliseconds(reactor, interface, request)
                await self._meter(request, interface).take(reactor, request.size, figure)

    def _meter(self, request: Request, interface: Interface) -> Meter:
        if (key := (request.feature, interface)) not in self._meters:
            work, limit = f"{request.feature} {interface}", AT_ONCE if request.is_instant else None
            self._meters[key] = Meter(work, request.counting, Unit.MILLISECONDS, fair_growth=10, limit=limit)
            feature = self._features.setdefault(request.feature, Feature(request.feature))
            feature.by_interface[interface] = self._meters[key].row
        return self._meters[key]


async def _milliseconds(reactor: Daemon, interface: Interface, request: Request) -> float:
    began = time.perf_counter()
    answer = await _answer(reactor, interface, request)
    seconds = time.perf_counter() - began
    if request.shows not in answer:
        raise Invalid(f"{request.feature} through {interface} lacks {request.shows!r}: {answer[:600]}")
    return seconds * 1000


async def _answer(reactor: Daemon, interface: Interface, request: Request) -> str:
    if interface is Interface.CLI:
        command = [*daemon.COMMAND, *request.cli.split()]
        return await output_of(command, reactor.folder, daemon.environment(reactor.folder))
    if interface is Interface.HTTP:
        method, path = request.http.split()
        return (await reactor.fetch(f"/api/{path}", method, request.body)).decode()
    if interface is Interface.MCP and request.mcp:
        return await reactor.call_tool(*request.mcp)
    if interface is Interface.PAGE:
        replies = await asyncio.gather(
            *(reactor.fetch(f"/api/{path}") for path in ("attention", *request.page))
        )
        return b"".join(replies).decode()
    reader, writer = await asyncio.open_unix_connection(reactor.folder / "calls.sock")
    with closing(writer):
        writer.write(json.dumps(request.python).encode() + b"\n")
        return (await reader.read()).decode()
