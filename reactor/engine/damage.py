"""Finds damage in the database, and tells the owner."""

import sqlite3
from contextlib import suppress
from pathlib import Path

import anyio
import structlog

from reactor.engine.problems import ProblemKind, Problems
from reactor.store import database
from reactor_core import clock

log = structlog.get_logger()
_FIRST_CHECK_DELAY = 2.0  # The start, and the work that waited for it, go first.
_CHECK_INTERVAL = 86400.0


class DamageMonitor:
    """Reports the damage that a query meets, and reads the whole file now and then for the rest."""

    def __init__(self, path: Path, problems: Problems, *connections: database.Connection) -> None:
        self._path = path
        self._problems = problems
        self._found = False
        for connection in connections:
            connection.on_damage = self._report

    async def run(self) -> None:
        if not database.is_checked_at_start(self._path):
            await anyio.sleep(_FIRST_CHECK_DELAY)
            await self.check()
        elif not self._found:
            self._problems.resolve(ProblemKind.DAMAGE)
        while True:
            await anyio.sleep(_CHECK_INTERVAL)
            await self.check()

    async def check(self) -> None:
        """Damage does not heal, so only a daemon that has met none ends the problem."""
        with suppress(sqlite3.Error):  # Damage has been reported by then.
            async with database.connect(database.reader(self._path)) as connection:
                connection.on_damage = self._report
                try:
                    await connection.call(database.check_pages)
                finally:
                    await connection.interrupt()  # Or a stop of the daemon would wait for the check.
            if not self._found:
                self._problems.resolve(ProblemKind.DAMAGE)

    def _report(self, error: database.Damaged) -> None:
        text = f"{self._path}: {error}"
        if not self._found:
            log.error("store.damaged", error=text)
        if not (self._found and self._problems.has(ProblemKind.DAMAGE)):
            self._problems.report(ProblemKind.DAMAGE, text, clock.now())
        self._found = True
