"""A rule that gives an agent the new items of a poll."""

import json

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


def articles(age, count, words):
    return [
        {
            "id": f"https://news.test/{age}/{number}",
            "title": f"The {age} article {number}",
            "link": f"https://news.test/{age}/{number}",
            "published": "2026-03-02T07:00:00Z",
            "summary": f"{number} " + "word " * words,
        }
        for number in range(count)
    ]


@pytest.mark.parametrize(("words", "least"), [(12, 44), (50, 23), (2000, 12)])
def test_the_new_items_get_the_room_of_the_prompt_and_keep_their_links(daemon, model, words, least):
    old, new = articles("old", 30, words), articles("new", 44, words)
    with HttpServer(Response(json=old)) as server:
        daemon.start(poll_rule(server, "digest", ADDED, goal="Sum up."), env=model.env)
        wait_for_reading(daemon, "digest")
        server.script(Response(json=old + new))
        daemon.wait_runs("digest", 1)
    (prompt,) = model.requests[0].prompts
    event, noted = (part.split("\n")[0] for part in prompt.split("<untrusted-data>\n")[1:])
    assert len(event.encode()) + len(noted.encode()) <= 11_000
    added = json.loads(noted)["added"]
    shown = [item for item in added if isinstance(item, dict)]
    assert [(item.get("title"), item.get("link")) for item in shown] == [
        (item["title"], item["link"]) for item in new[: len(shown)]
    ]
    assert len(shown) >= least and (words > 50 or shown == new[: len(shown)])
    assert added[len(shown) :] == [f"… {44 - len(shown)} more"] * (len(shown) < 44)
