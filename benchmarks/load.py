"""Bounded loads. An answer outside 2xx spoils the figure, so that a refusal never counts as speed."""

import asyncio
import json
import time
from collections.abc import Iterable

from benchmarks.bench import PATIENCE, PROGRAMS, Bench, Invalid
from benchmarks.children import LOOPBACK, output_of, program
from benchmarks.server import Server
from benchmarks.wire import Connection, connect

CONNECTIONS = 32


async def deliver(server: Server, connection: Connection, request: bytes) -> bytes:
    status, body = await connection.ask(request)
    if status >= 300:
        raise Invalid(f"{server.name} refused an event with {status}: {body[:300]!r}")
    server.answers[status] += 1
    return body


async def send(server: Server, requests: Iterable[bytes], connections: int = CONNECTIONS) -> None:
    """Sends each request once, as fast as the answers come."""
    unsent = iter(requests)

    async def sender() -> None:
        async with connect(server.port) as connection:
            for request in unsent:
                await deliver(server, connection, request)

    async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as senders:
        for _ in range(connections):
            senders.create_task(sender())


async def send_paced(server: Server, requests: Iterable[bytes], per_second: float) -> list[float]:
    """Gives the time at which each was sent. One that a slow answer held up counts from when it was due."""
    sent: list[float] = []
    async with asyncio.timeout(PATIENCE), connect(server.port) as connection:
        began = time.perf_counter()
        for number, request in enumerate(requests, 1):
            moment = began + number / per_second
            if (wait := moment - time.perf_counter()) > 0:
                await asyncio.sleep(wait)
                moment = time.perf_counter()
            sent.append(moment)
            await deliver(server, connection, request)
    return sent


async def saturate(bench: Bench, server: Server, body: bytes, seconds: int) -> float:
    """Events accepted a second under wrk."""
    file = bench.folder() / "body.json"
    file.write_bytes(body)
    command = [
        *(program("wrk", "apt install wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s"),
        *(f"-H{name}: {value}" for name, value in server.headers.items()),
        *("-s", PROGRAMS / "post.lua", f"http://{LOOPBACK}:{server.port}{server.path}", file),
    ]
    totals = json.loads((await output_of(command)).splitlines()[-1])
    if totals["errors"] or not totals["answers"]:
        raise Invalid(f"{server.name} refused or dropped events: {totals}")
    server.answers[202] += totals["answers"]
    return float(totals["answers"] / totals["seconds"])
