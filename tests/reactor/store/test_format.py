import sqlite3
from contextlib import closing

import pytest

from reactor.store.database import writer
from reactor.store.schema import MIGRATIONS
from reactor_core.errors import StorageError

LATER = "ALTER TABLE runs ADD COLUMN note TEXT"


def layout(path, migrations):
    with closing(writer(path, migrations)()) as database:
        return [
            database.execute(sql).fetchall()
            for sql in ("SELECT sql FROM sqlite_master", "PRAGMA user_version")
        ]


def test_a_migrated_database_equals_a_fresh_one_and_keeps_its_rows(tmp_path):
    with closing(writer(tmp_path / "old")()) as database:
        database.execute("INSERT INTO revisions VALUES ('kept', '{}')")
    assert layout(tmp_path / "old", [*MIGRATIONS, LATER]) == layout(tmp_path / "new", [*MIGRATIONS, LATER])
    with closing(sqlite3.connect(tmp_path / "old")) as database:
        assert database.execute("SELECT digest FROM revisions").fetchall() == [("kept",)]


def test_a_migration_that_fails_changes_nothing(tmp_path):
    before = layout(tmp_path / "db", MIGRATIONS)
    with pytest.raises(StorageError, match="no such table"):
        layout(tmp_path / "db", [*MIGRATIONS, f"{LATER}; DROP TABLE missing"])
    assert layout(tmp_path / "db", MIGRATIONS) == before


def test_every_commit_is_synced(tmp_path):
    with closing(writer(tmp_path / "db")()) as database:
        assert database.execute("SELECT * FROM pragma_synchronous, pragma_journal_mode").fetchall() == [
            (2, "wal")
        ]
