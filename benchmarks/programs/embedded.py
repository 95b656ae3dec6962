"""Serves `rules` through the Python API. Each connection to `calls.sock` makes one call of that API."""

import asyncio
import json
import signal
from contextlib import closing

import structlog
from pydantic_core import to_json

from reactor import Reactor


async def main() -> None:
    async def call(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            method, arguments = json.loads(await reader.readline())
            writer.write(to_json(await getattr(app, method)(**arguments)))

    structlog.configure(processors=[structlog.processors.JSONRenderer()])
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    app = Reactor("rules", http=True, port=0)
    async with await asyncio.start_unix_server(call, "calls.sock"), app:
        await stopped.wait()


if __name__ == "__main__":
    asyncio.run(main())
