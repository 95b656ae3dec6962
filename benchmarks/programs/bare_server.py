"""Usage: bare_server.py PORT. Answers 202 once the event is committed."""

import asyncio
import json
import sys
from typing import Any

import aiosqlite
import uvicorn
import uvloop


class Inbox:
    def __init__(self) -> None:
        self._waiting: asyncio.Queue[tuple[bytes, asyncio.Future[None]]] = asyncio.Queue()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        json.loads(body)
        stored = asyncio.get_running_loop().create_future()
        self._waiting.put_nowait((body, stored))
        await stored
        await send({"type": "http.response.start", "status": 202, "headers": [(b"content-length", b"2")]})
        await send({"type": "http.response.body", "body": b"{}"})

    async def commit_in_groups(self, database: aiosqlite.Connection) -> None:
        while True:
            group = [await self._waiting.get()]
            group += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
            await database.executemany("INSERT INTO events VALUES (?)", [(body,) for body, _ in group])
            await database.commit()
            for _, stored in group:
                stored.set_result(None)


async def main(port: int) -> None:
    inbox = Inbox()
    config = uvicorn.Config(inbox, "127.0.0.1", port, lifespan="off", access_log=False, proxy_headers=False)
    async with aiosqlite.connect("events.db") as database, asyncio.TaskGroup() as tasks:
        await database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events (body BLOB)"
        )
        writer = tasks.create_task(inbox.commit_in_groups(database))
        await uvicorn.Server(config).serve()
        writer.cancel()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
