"""Opens and migrates the database. It refuses a file that is damaged, foreign or from a newer Reactor."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import TypeVar

import aiosqlite
from anyio import CancelScope

from reactor.store.schema import APPLICATION_ID, MIGRATIONS
from reactor_core.errors import StorageError

T = TypeVar("T")
_MAX_CHECKED_SIZE = 64 * 1024 * 1024  # Past this size a full check would hold up the start.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Damaged(sqlite3.DatabaseError):
    """A part of the file is not what SQLite wrote."""

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"the file is damaged ({finding}); stop Reactor, and restore a backup, "
            'or save what is left as "A damaged database" in docs/troubleshooting.md says'
        )


def _as_damage(error: sqlite3.DatabaseError) -> Damaged | None:
    if isinstance(error, Damaged):
        return error
    return Damaged(str(error)) if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES else None


class Connection(aiosqlite.Connection):
    """An aiosqlite connection that can also run a whole function in its thread."""

    on_damage: Callable[[Damaged], None] | None = None

    async def call(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Runs several statements in one switch to the thread. The switch costs more than a statement."""
        try:
            result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        except sqlite3.DatabaseError as error:
            if (damage := _as_damage(error)) is None:
                raise
            if self.on_damage:
                self.on_damage(damage)
            raise damage from None
        return result


@asynccontextmanager
async def connect(opener: Callable[[], sqlite3.Connection]) -> AsyncIterator[Connection]:
    # Opened here, since aiosqlite's thread ends untidily when the opening fails in it.
    opened = opener()
    connection = Connection(lambda: opened, iter_chunk_size=256)
    await connection
    try:
        yield connection
    finally:
        with CancelScope(shield=True):
            await connection.close()


def writer(path: Path, migrations: Sequence[str] = MIGRATIONS) -> Callable[[], sqlite3.Connection]:
    return partial(_open_writer, path, migrations)


def reader(path: Path) -> Callable[[], sqlite3.Connection]:
    return partial(_open_reader, path)


def _open_reader(path: Path) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?mode=ro"
    connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    return connection


def _open_writer(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    try:
        if not path.exists():
            path.touch(mode=0o600)
        version = format_version(path, len(migrations))
        connection = sqlite3.connect(
            path, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA wal_autocheckpoint = 3000; PRAGMA journal_size_limit = 16777216;"
            "PRAGMA secure_delete = FAST;"
        )
        for number, script in enumerate(migrations[version:], version + 1):
            connection.executescript(
                f"BEGIN; {script}; PRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {number}; COMMIT;"
            )
    except (sqlite3.Error, OSError) as error:
        raise StorageError(f"cannot open {path}: {error}") from error
    return connection


def format_version(path: Path, newest: int = len(MIGRATIONS), *, thorough: bool = False) -> int:
    """Checks the file and returns its format. It writes nothing, so a refused file stays as it was.

    Unless it is `thorough`, it does not read all of a large file.
    """
    advice = "it was left untouched; restore a backup, or move it away to start afresh"
    try:
        with closing(_open_reader(path)) as connection:
            application, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if version > newest:
                raise StorageError(
                    f"{path} has format {version}, from a newer Reactor than this one (format {newest}); "
                    "it was left untouched; upgrade Reactor"
                )
            if tables and application != APPLICATION_ID:
                raise StorageError(f"{path} is not Reactor's database; {advice}")
            if thorough or is_checked_at_start(path):
                check_pages(connection)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path}: {_as_damage(error) or error}") from error
    return int(version)


def is_checked_at_start(path: Path) -> bool:
    return path.stat().st_size <= _MAX_CHECKED_SIZE


def check_pages(connection: sqlite3.Connection) -> None:
    """Reads the whole file, and raises `Damaged` at the first fault."""
    finding = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    if finding != "ok":
        raise Damaged(" ".join(finding.removeprefix("*** in database main ***").split()))
