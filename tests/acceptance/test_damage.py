"""One damaged page in a database that is too large to be checked before the start."""

import sqlite3
from contextlib import closing

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule


def overwrite_root(path, table):
    """Returns a function that mends the page."""
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        (size,) = database.execute("PRAGMA page_size").fetchone()

    def swap(data):
        with path.open("r+b") as file:
            file.seek((page - 1) * size)
            before = file.read(size)
            file.seek((page - 1) * size)
            file.write(data)
        return before

    original = swap(b"\xff" * size)
    return lambda: swap(original)


def damage_in_status(daemon):
    return [
        need["text"] for need in daemon.api("GET", "status")["needs"]["first"] if need["kind"] == "damage"
    ]


def test_damage_is_named_by_log_status_and_doctor_until_it_is_gone(daemon):
    rules = [hook_rule(conditions=[{"field": "$.n", "op": "eq", "value": 1}])]
    daemon.start(rules).stop()
    with closing(sqlite3.connect(path := daemon.home / "reactor.db")) as database, database:
        database.execute("INSERT INTO conversations (session, history) VALUES ('large', zeroblob(70000000))")
    mend = overwrite_root(path, "events_by_channel")
    offline = daemon.cli("doctor")
    assert offline.returncode == 1 and "is damaged" in offline.stdout

    daemon.start()
    (text,) = eventually(lambda: damage_in_status(daemon))
    assert "restore a backup" in text
    for _ in range(2):
        refused = daemon.hook("job", {"n": 1})
        assert refused.status == 503 and "is damaged" in refused.json["error"]
        eventually(lambda: daemon.request("GET", "/healthz").status == 200)
    assert daemon.cli("doctor").stdout.count("is damaged") == 1
    daemon.stop()
    assert (len(daemon.logged("store.damaged")), daemon.logged("store.recovered")) == (1, [])
    assert "disk space" not in daemon.log

    mend()
    daemon.start()
    eventually(lambda: not damage_in_status(daemon))
    assert daemon.wait(daemon.fire("job", {"n": 1}))["status"] == "succeeded"
