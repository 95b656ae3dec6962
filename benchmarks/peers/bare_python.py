"""Not a product, but the ceiling for one in Python: parse, commit to SQLite in groups, answer."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.bench import PROGRAMS, Bench
from benchmarks.children import reserved_port, spawn
from benchmarks.server import Server, Setup


class BarePython(Server):
    name = "bare Python"


@asynccontextmanager
async def serve(bench: Bench, setup: Setup) -> AsyncIterator[Server]:
    with (
        reserved_port() as port,
        spawn([sys.executable, PROGRAMS / "bare_server.py", port], bench.folder()) as child,
    ):
        server = BarePython(child, port)
        await server.until_ready()
        yield server
