"""`for_each`: one run for each item."""

import json
import random
import time

import pytest

import reactor
from reactor_core.errors import InvalidInput
from tests.acceptance.test_storage import full_disk, needs_prlimit
from tests.support.daemon import Daemon, eventually
from tests.support.hook_rules import WAIT_FOR_GO, hook_rule
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, say

NEW = {"conditions": [{"field": "$.items[*]", "op": "added"}], "for_each": "added", "text": "{{ item }}"}
LISTED = {"for_each": "$.items", "text": "{{ item }}"}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(lambda request: say("done")) as model:
        yield model


@pytest.fixture(scope="module")
def shared(tmp_path_factory, model):
    daemon = Daemon(tmp_path_factory.mktemp("shared"))
    poll = {"kind": "command", "run": "echo [1,2]", "every": "20ms"}
    rules = [
        hook_rule(name="new", **NEW),
        hook_rule(name="listed", **LISTED),
        hook_rule("cat > {{ item }}.json; test -e {{ item }}", "picky", for_each="$.items"),
        hook_rule(WAIT_FOR_GO, "slow", for_each="$", source=poll),
        {
            "name": "agent",
            "source": {"kind": "webhook"},
            "for_each": "$.items",
            "risk": "high",
            "goal": "Go.",
        },
        hook_rule(name="prompt", for_each="$.items", actions={"kind": "prompt", "text": "Go."}),
    ]
    yield daemon.start(rules, env={"REACTOR_LIMITS__ITEMS": "5", **model.env})
    daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]


def deliver(daemon, rule, items):
    return [daemon.wait(run) for run in daemon.hook(rule, {"items": items}).json["runs"]]


def test_each_item_fails_and_is_retried_by_itself(shared):
    (shared.work / "b").touch()
    first, second = deliver(shared, "picky", ["a", "b"])
    assert (first["status"], second["status"]) == ("failed", "succeeded")
    (shared.work / "a").touch()
    shared.api("POST", f"runs/{first['id']}/retry")
    shared.wait(first["id"], "succeeded")
    given = json.loads((shared.work / "a.json").read_text())
    assert (given["item"], "payload" in given, len(shared.runs("picky"))) == ("a", False, 2)


def test_too_many_items_are_refused_and_stay_new(shared):
    deliver(shared, "new", [0])
    [refused] = deliver(shared, "new", list(range(7)))
    assert (refused["reason"], "limits.items is 5" in refused["message"]) == ("items", True)
    assert "limits.items is 5" in str(shared.api("GET", "rules/new")["needs"])
    assert shared.request("POST", f"/api/runs/{refused['id']}/retry").status == 409
    assert [run["summary"] for run in deliver(shared, "new", [0, 1, 2])] == ["1", "2"]
    assert "none is new" in shared.request("POST", "/api/rules/new/run").json["error"]


def test_what_is_no_list_starts_nothing_and_is_explained(shared):
    assert deliver(shared, "listed", []) == deliver(shared, "listed", None) == []
    assert shared.hook("listed", {"item": [1]}).json["runs"] == []
    assert "finds no item at $.items" in shared.cli("explain", "listed").stdout
    assert [run["reason"] for run in deliver(shared, "listed", "ab")] == ["items"]
    done = shared.cli("run", "listed", "--wait", "--payload", '{"items": ["one", "two"]}')
    assert (done.returncode, done.stdout.count("succeeded")) == (0, 2)


def test_a_refused_list_is_retried_once_the_rule_is_mended(shared):
    shared.write(hook_rule(name="mended", for_each="$.items", text="{{ item }}"), "mended.yaml")
    eventually(lambda: shared.request("GET", "/api/rules/mended").status == 200)
    [refused] = deliver(shared, "mended", {"all": ["a", "b", "c"]})
    retry = f"/api/runs/{refused['id']}/retry"
    assert shared.request("POST", retry).json["error"] == refused["message"]
    shared.write(hook_rule(name="mended", for_each="$.items.all", text="{{ item }}"), "mended.yaml")
    eventually(lambda: shared.request("POST", retry).status == 200)
    assert [run["summary"] for run in shared.wait_runs("mended", 3, "succeeded")] == ["a", "b", "c"]
    assert shared.request("POST", retry).status == 409


def test_a_list_that_comes_again_does_not_pile_up(shared):
    eventually(lambda: any(run["count"] > 2 for run in shared.runs("slow", "blocked")))
    assert [run["status"] for run in shared.runs("slow")] == ["running", "queued", "blocked"]


def test_the_approver_and_the_agent_see_the_item(shared, model):
    _, second = shared.hook("agent", {"items": ["apple", "pear"]}).json["runs"]
    assert shared.run(second)["approval"]["work"][0]["text"] == '"pear"'
    shared.api("POST", f"runs/{second}/approve")
    assert shared.wait(second)["status"] == "succeeded"
    told = str(model.requests[-1].messages).partition("only for this item")[2]
    assert "pear" in told and "apple" not in told


def test_a_prompt_is_told_its_item(shared, model):
    deliver(shared, "prompt", ["plum"])
    assert "plum" in model.requests[-1].prompts[0].partition("only for this item")[2]


def test_kills_lose_and_double_no_item(daemon):
    chance, served = random.Random(1), [0]

    def growing(request):
        served.append(min(served[-1] + chance.randint(0, 4), 150))
        return Response(json={"items": list(range(served[-1] if len(served) > 2 else 0))})

    with HttpServer(Response(json={"items": []})) as server:
        source = {"kind": "http-poll", "url": server.url, "every": "10ms"}
        daemon.start(hook_rule(source=source, retries=9, retry_delay=0, **NEW))
        server.wait_for(2)
        server.script(growing)
        for _ in range(4):
            server.wait_for(len(server.requests) + chance.randint(2, 8))
            time.sleep(chance.random() / 200)
            daemon.restart()
        daemon.wait_runs("job", 150)
    assert [run["summary"] for run in daemon.runs()] == [str(each) for each in range(150)]


@needs_prlimit
def test_a_refused_delivery_takes_back_its_items_and_its_baseline(daemon):
    deliver(daemon.start(hook_rule(guards={"overlap": "parallel"}, **NEW)), "job", [])
    with full_disk(daemon):
        assert daemon.hook("job", {"items": [1, 2, 3]}).status == 503
    deliver(daemon, "job", [1, 2, 3])
    assert [run["summary"] for run in daemon.runs()] == ["1", "2", "3"]


def test_a_cooldown_spaces_the_items_and_drops_none():
    rule = hook_rule(guards={"cooldown": "1m"}, key="$.host", **LISTED)
    trial = reactor.try_rule(rule, {"items": [1, 2, 3]}, {"items": [4, 5]}, wait="150s")
    assert (trial.runs, trial.waiting, trial.blocked) == (3, 2, 0)
    assert "2 runs" in trial.answer and [step["text"] for step in trial.work] == ["4", "4"]


@pytest.mark.parametrize(
    "keys",
    [
        *({"guards": {"overlap": overlap}} for overlap in ("skip", "latest", "replace")),
        {"guards": {"debounce": "1s"}},
        {"guards": {"batch": {}}},
        {"guards": {"cooldown": "1s", "on_cooldown": "skip"}},
        {"trigger": "edge"},
        {"silence": "1m"},
        {"conditions": []},
        {"for_each": "add"},
    ],
)
def test_what_would_lose_items_is_refused(keys):
    with pytest.raises(InvalidInput, match="for_each"):
        reactor.try_rule(hook_rule(**NEW | keys), {})


def test_item_without_for_each_is_a_mistake_unless_a_loop_names_it():
    with pytest.raises(InvalidInput, match='add "for_each"'):
        reactor.try_rule(hook_rule(text="{{ item.title }}"), {})
    looping = hook_rule(text="{% for item in payload %}{{ item }}{% endfor %}")
    assert reactor.try_rule(looping, [1, 2]).work[0]["text"] == "12"
