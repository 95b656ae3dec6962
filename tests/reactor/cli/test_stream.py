import sqlite3
from contextlib import closing
from http.client import HTTPConnection

from tests.support.daemon import eventually


def test_a_change_that_was_being_stored_is_readable_once_the_stream_is_ready(daemon):
    action = {"kind": "shell", "run": "until [ -e gate ]; do sleep 0.02; done"}
    daemon.start({"name": "a", "source": {"kind": "webhook"}, "actions": [action]})
    run = daemon.wait(daemon.fire("a"), "running")["id"]
    with closing(HTTPConnection("127.0.0.1", daemon.port, timeout=60)) as connection:
        with closing(sqlite3.connect(daemon.home / "reactor.db", timeout=60)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            (daemon.rules / "gate").touch()
            eventually(lambda: daemon.logged("run.succeeded"))
            connection.request("GET", "/api/events", headers={"Authorization": f"Bearer {daemon.token()}"})
            stream = connection.getresponse()
        next(line for line in stream if b"ready" in line)
        assert daemon.run(run)["status"] == "succeeded"
