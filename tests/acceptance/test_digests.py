"""A rule that gives an agent the new items of a poll."""

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, say

ADDED = {"field": "$[*]", "op": "added", "by": "$.link"}
IS_DOWN = {"meta": "$.ok", "op": "eq", "value": False}


@pytest.fixture
def model():
    with ScriptedModel(lambda request: say("A digest.")) as scripted:
        yield scripted


def poll_rule(server, name, *conditions, **work):
    source = {"kind": "http-poll", "url": server.url, "every": "100ms"}
    work = work or {"actions": [{"kind": "log", "text": "ran"}]}
    return {"name": name, "source": source, "conditions": conditions, **work}


def wait_for_reading(daemon, name):
    eventually(lambda: daemon.api("GET", f"rules/{name}").get("last_event"))


def test_a_digest_is_not_run_by_hand_on_a_failed_read(daemon, model):
    with HttpServer(Response(503)) as server:
        refused = [
            poll_rule(server, "digest", ADDED, goal="Sum up."),
            poll_rule(server, "each", ADDED, {"meta": "$.status", "op": "eq", "value": 200})
            | {"for_each": "added"},
        ]
        others = [
            poll_rule(server, "down", IS_DOWN) | {"trigger": "edge"},
            poll_rule(server, "new-or-down", {"any": [ADDED, IS_DOWN]}) | {"trigger": "edge"},
            poll_rule(server, "any-reading"),
        ]
        daemon.start(refused + others, env=model.env)
        for rule in refused:
            wait_for_reading(daemon, rule["name"])
            done = daemon.cli("run", rule["name"], "--wait")
            assert done.returncode and "503" in done.stderr and "payload" in done.stderr
            assert not daemon.runs(rule["name"])
        for rule in others:
            wait_for_reading(daemon, rule["name"])
            assert daemon.cli("run", rule["name"], "--wait").returncode == 0
        assert daemon.cli("run", "digest", "--payload", '[{"link": "a"}]', "--wait").returncode == 0
