"""One kind of each sort. pyproject.toml names them as entry points, and releases.yaml uses them."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from reactor import Action, Check, Context, Feed, Finding, Reading, Result, Source


class Inbox(Source):
    """Each new row of a SQLite table `inbox (id INTEGER PRIMARY KEY, ...)` is an event."""

    kind: Literal["inbox"] = "inbox"
    database: str
    seconds: float = 1

    async def run(self, feed: Feed) -> None:
        while True:
            rows = await asyncio.to_thread(_rows, feed.base / self.database, feed.state.get("last", 0))
            for row in rows:
                # With no await between them, the event and the cursor are stored together.
                feed.emit(Reading(row))
                feed.remember("last", row["id"])
            await feed.stored()
            if not rows:
                await feed.sleep_until(time.time() + self.seconds)

    def describe(self) -> str:
        return f"a row is added to the inbox of {self.database}"


def _rows(database: Path, after: int) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        query = "SELECT * FROM inbox WHERE id > ? ORDER BY id LIMIT 100"
        return [dict(row) for row in connection.execute(query, (after,))]


def newer_than(actual: str, expected: str) -> bool:
    """Compares versions, so that 1.10 is newer than 1.9. An exception makes the condition false."""
    return [int(part) for part in actual.split(".")] > [int(part) for part in expected.split(".")]


class Append(Action):
    kind: Literal["append"] = "append"
    path: str
    line: str

    async def run(self, context: Context) -> Result:
        line = " ".join(context.render(self.line).splitlines())
        with (context.workspace / self.path).open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")
        return Result(output=line, note=f"added a line to {self.path}")

    def describe(self) -> str:
        return f"add a line to {self.path}"


class Grew(Check):
    kind: Literal["grew"] = "grew"
    path: str

    async def prepare(self, context: Context) -> int:
        file = context.workspace / self.path
        return file.stat().st_size if file.exists() else 0

    async def run(self, context: Context, before: int) -> Finding:
        growth = await self.prepare(context) - before
        return Finding(growth > 0, f"{self.path} grew by {growth} bytes")

    def describe(self) -> str:
        return f"{self.path} has grown"
