"""`reactor backup`, and starting from what it wrote."""

import json
import shutil
import sqlite3
import stat
import threading
from contextlib import closing

from tests.support.daemon import Daemon, eventually

RULE = {
    "name": "note",
    "source": {"kind": "webhook"},
    "actions": [{"kind": "log", "text": "{{ payload.n }}"}],
}


def test_a_backup_made_under_load_restores_all_that_was_acknowledged(daemon, tmp_path):
    daemon.home.mkdir()
    (daemon.home / ".env").write_text("KEY=some-secret\n")
    (daemon.home / "config.yaml").write_text("max_jobs: 5\n")
    daemon.start(RULE)
    acknowledged, enough = [], threading.Event()

    def send():
        while not enough.is_set():
            n = len(acknowledged)
            acknowledged.append(daemon.fire("note", {"n": n}, {"Idempotency-Key": str(n)}))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        eventually(lambda: len(acknowledged) >= 20)
        before = list(acknowledged)
        result = daemon.cli("backup", tmp_path / "backups" / "monday", "--json", umask=0)
        assert len(acknowledged) > len(before)
    finally:
        enough.set()
        sender.join()

    folder = tmp_path / "backups" / "monday"
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}
    assert modes == dict.fromkeys(json.loads(result.stdout)["files"], 0o600)
    assert {"reactor.db", ".env", "config.yaml", "webhook.token"} <= modes.keys()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    with closing(sqlite3.connect(folder / "reactor.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    restored = Daemon(tmp_path / "new-machine")
    shutil.copytree(folder, restored.home)
    try:
        restored.start(RULE)
        assert [restored.wait(run)["summary"] for run in before] == [str(n) for n in range(len(before))]
        assert restored.token("webhook") == daemon.token("webhook")
        assert restored.hook("note", {"n": 0}, {"Idempotency-Key": "0"}).status == 200
        assert restored.wait(restored.fire("note", {"n": "new"}))["summary"] == "new"
    finally:
        restored.kill()


def test_a_backup_overwrites_nothing_and_leaves_no_half_copy(daemon, tmp_path):
    target = tmp_path / "backup"
    assert "has no database" in daemon.cli("backup", target).stderr
    daemon.start(RULE).stop()
    assert daemon.cli("backup", target).returncode == 0
    first = (target / "reactor.db").read_bytes()
    for taken in (target, target / "reactor.db", daemon.home):
        result = daemon.cli("backup", taken)
        assert result.returncode == 1 and "overwrites nothing" in result.stderr
    assert (target / "reactor.db").read_bytes() == first

    (daemon.home / "reactor.db").write_bytes(b"no database" * 1000)
    result = daemon.cli("backup", tmp_path / "broken")
    assert result.returncode == 1 and "cannot back up" in result.stderr
    assert not list((tmp_path / "broken").iterdir())
