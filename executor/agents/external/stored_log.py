"""Removes secrets from what an external agent has stored of a session. The agent must not be running."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from tempfile import NamedTemporaryFile

from reactor_core.environment import Environment

_DATABASES = (".db", ".sqlite")
_DATABASE_COMPANIONS = ("-wal", "-shm", "-journal")
_MAX_MILLIONS_OF_STEPS = 1000  # The agent could have left a trigger that never ends.


def redact_folder(top: Path, environment: Environment) -> None:
    """It blocks. The agent could write in the folder, so no link is followed."""
    if top.is_symlink():
        return
    for path in (Path(folder, name) for folder, _, names in os.walk(top) for name in names):
        if path.is_file() and not path.is_symlink() and not path.name.endswith(_DATABASE_COMPANIONS):
            (_redact_database if path.suffix in _DATABASES else _redact_file)(path, environment)


def _redact_database(path: Path, environment: Environment) -> None:
    """One that cannot be cleaned is removed, and the session then starts afresh."""
    steps = count()
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.set_progress_handler(lambda: next(steps) > _MAX_MILLIONS_OF_STEPS, 1_000_000)
            database.create_function("redact", 1, environment.redact)
            database.execute("PRAGMA trusted_schema = OFF")
            columns = database.execute(
                "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
                "WHERE t.sql LIKE 'CREATE TABLE%' AND t.name NOT LIKE 'sqlite%'"
            )
            for names in columns.fetchall():
                table, column = ('"' + name.replace('"', '""') + '"' for name in names)
                changed = f"CASE typeof({column}) WHEN 'text' THEN {column} != redact({column}) END"
                database.execute(f"UPDATE {table} SET {column} = redact({column}) WHERE {changed}")
            database.execute("VACUUM")  # Free pages still hold the old text.
    except sqlite3.Error:
        for suffix in ("", *_DATABASE_COMPANIONS):
            with suppress(OSError):
                path.with_name(path.name + suffix).unlink()


def _redact_file(path: Path, environment: Environment) -> None:
    compressed = path.suffix == ".zstd"
    parts = list(_frames(path.read_bytes())) if compressed else [path.read_bytes()]
    texts = [part.decode(errors="surrogateescape") for part in parts]
    if (clean := [environment.redact(text) for text in texts]) == texts:
        return
    with NamedTemporaryFile(dir=path.parent, delete=False) as file:
        for part in (text.encode(errors="surrogateescape") for text in clean):
            file.write(_frame(part) if compressed else part)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _frame(data: bytes) -> bytes:
    import zstandard

    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def _frames(data: bytes) -> Iterator[bytes]:
    """DSH appends a frame for each write, and needs its header in a frame of its own."""
    import zstandard

    decompressor = zstandard.ZstdDecompressor()
    with suppress(zstandard.ZstdError):
        while data:
            frame = decompressor.decompressobj()
            text = frame.decompress(data)
            # A kill may have torn the last frame.
            if lines := text if frame.eof else text[: text.rfind(b"\n") + 1]:
                yield lines
            data = frame.unused_data if frame.eof else b""
