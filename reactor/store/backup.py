"""A copy of a home that a daemon can start from, made while the daemon goes on writing."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from reactor.home import Home
from reactor.store import database
from reactor_core.errors import Conflict, NotFound, StorageError


def back_up(home: Home, destination: Path) -> list[Path]:
    """Fills a new or empty folder, and returns its entries. The database appears last, and only whole."""
    if not home.database.exists():
        raise NotFound(f"{home.path} has no database to back up; name the daemon's home with --home")
    copy, written = Home(destination.expanduser().absolute()), []
    unfinished = copy.path / "reactor.db.unfinished"
    changes = copy.path / "changes"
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
        # After the database, so that each run in it finds its changes.
        _copy_changes(home.path / "changes", changes)
        written[-1] = unfinished.rename(copy.database)
        _fsync(copy.path)
    except (OSError, sqlite3.Error) as error:
        for file in written:
            file.unlink(missing_ok=True)
        if written:  # Otherwise the folder may be someone else's.
            shutil.rmtree(changes, ignore_errors=True)
        raise StorageError(f"cannot back up {home.path} to {copy.path}: {error}") from error
    return [*written, changes] if changes.exists() else written


def _copy_changes(source: Path, target: Path) -> None:
    """Without the journal, from which a restored daemon would roll back an apply that has long ended."""
    for run in source.glob("*/changes.json"):
        folder, copy = run.parent, target / run.parent.name
        try:
            # The record is read first, since all that it names was written before it.
            record, times = run.read_bytes(), folder.stat()
            target.mkdir(mode=0o700, exist_ok=True)
            copy.mkdir(mode=0o700)
            for name in ("blobs", "objects"):
                _copy_folder(folder / name, copy / name)
            run.stat()
        except FileNotFoundError:  # It was pruned meanwhile.
            shutil.rmtree(copy, ignore_errors=True)
            continue
        _write_private(copy / run.name, record)
        _fsync(copy)
        os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))  # Pruning goes by this time.
    if target.exists():
        _copy_folder(source / ".written", target / ".written")
        _fsync(target)


def _copy_folder(source: Path, target: Path) -> None:
    if not source.exists():
        return
    target.mkdir(mode=0o700)
    for entry in source.iterdir():
        with suppress(FileNotFoundError):  # A temporary file of a run that is under way.
            if entry.is_dir():
                _copy_folder(entry, target / entry.name)
            else:
                shutil.copyfile(entry, file := target / entry.name)
                file.chmod(0o600)
                _fsync(file)
    _fsync(target)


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
