"""A copy of a home that a daemon can start from, made while the daemon goes on writing."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from reactor.home import Home
from reactor.store import database
from reactor_core.errors import Conflict, NotFound, StorageError


def back_up(home: Home, destination: Path) -> list[Path]:
    """Fills a new or empty folder, and returns its files. The database appears last, and only whole."""
    if not home.database.exists():
        raise NotFound(f"{home.path} has no database to back up; name the daemon's home with --home")
    copy, written = Home(destination.expanduser().absolute()), []
    unfinished = copy.path / "reactor.db.unfinished"
    try:
        _make_empty_folder(copy.path)
        for original in (home.config, home.path / ".env", *sorted(home.path.glob("*.token"))):
            if original.exists():
                _write_private(file := copy.path / original.name, original.read_bytes())
                written.append(file)
        _write_private(unfinished, b"")
        written.append(unfinished)
        with closing(database.reader(home.database)()) as source:
            # One read transaction: it sees a single commit, and never holds up the writer.
            source.execute("VACUUM INTO ?", (str(unfinished),))
        _fsync(unfinished)
        written[-1] = unfinished.rename(copy.database)
        _fsync(copy.path)
    except (OSError, sqlite3.Error) as error:
        for file in written:
            file.unlink(missing_ok=True)
        raise StorageError(f"cannot back up {home.path} to {copy.path}: {error}") from error
    return written


def _make_empty_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{folder} exists already, and a backup overwrites nothing; name a new folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)


def _write_private(file: Path, content: bytes) -> None:
    file.touch(mode=0o600, exist_ok=False)
    file.write_bytes(content)
    _fsync(file)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
