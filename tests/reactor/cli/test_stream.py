import json
import sqlite3
from contextlib import closing
from http.client import HTTPConnection

from tests.support.daemon import eventually


def test_the_stream_of_a_run_misses_no_change_and_tells_of_the_stop(daemon):
    action = {"kind": "shell", "run": "until [ -e gate ]; do sleep 0.02; done"}
    daemon.start({"name": "a", "source": {"kind": "webhook"}, "actions": [action]})
    run = daemon.wait(daemon.fire("a"), "running")["id"]
    with closing(HTTPConnection("127.0.0.1", daemon.port, timeout=60)) as connection:
        with closing(sqlite3.connect(daemon.home / "reactor.db", timeout=60)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            (daemon.rules / "gate").touch()
            eventually(lambda: daemon.logged("run.succeeded"))
            # As everywhere, the number will do for the id.
            connection.request(
                "GET", "/api/events?run=2", headers={"Authorization": f"Bearer {daemon.token()}"}
            )
            stream = connection.getresponse()
        next(line for line in stream if b"ready" in line)
        assert daemon.run(run)["status"] == "succeeded"
        daemon.wait(daemon.fire("a"), "succeeded")
        daemon.wait(daemon.fire("a"), "succeeded")
        daemon.stop()
        *updates, last = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
    assert {each["id"] for each in updates} == {"run-2"} and last == {"type": "stopping"}
