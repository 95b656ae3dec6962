"""No one-time event is lost to a target that is down, an automatic pause, an edit of guards, or pruning."""

import time

from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, hook_rule
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, say

EVENTS = "{{ events | map(attribute='payload.n') | join(',') }}"


def needs(daemon):
    return {(need["kind"], need["rule"]): need for need in daemon.api("GET", "status")["needs"]["first"]}


def sender(target, **keys):
    return hook_rule(actions=[{"kind": "webhook", "url": target.url, "json": "{{ payload }}"}], **keys)


def test_a_retry_and_the_next_run_wait_as_long_as_the_target_asks(daemon):
    def limited(request):
        """Refuses every request until the wait is over, as a rate limiter does."""
        times.append(time.monotonic())
        return Response(429, headers={"Retry-After": "0.5"}) if times[-1] - times[0] < 0.5 else Response()

    times = []
    with HttpServer(limited) as target:
        daemon.start(sender(target, retry_delay=0, guards={"overlap": "parallel"}))
        first = daemon.fire("job")
        eventually(lambda: "retry" in [step["kind"] for step in daemon.run(first)["trace"]])
        runs = [daemon.wait(run) for run in (first, daemon.fire("job"))]
    assert [(run["status"], run["attempts"]) for run in runs] == [("succeeded", 2), ("succeeded", 1)]


def test_each_further_retry_waits_twice_as_long(daemon):
    run = daemon.start(hook_rule("exit 75", retries=3, retry_delay="10ms")).wait(daemon.fire("job"))
    waits = [step["text"].split(":")[0].split()[-1] for step in run["trace"] if step["kind"] == "retry"]
    assert waits == ["10ms", "20ms", "40ms"]


def test_an_outage_slows_the_rule_and_a_retry_of_the_rule_takes_what_failed(daemon):
    with HttpServer(Response(503)) as target:
        daemon.start(sender(target, retries=0, retry_delay="1h"))
        runs = [daemon.fire("job", {"n": n}) for n in range(20)]
        assert (
            "3 attempts in a row failed" in eventually(lambda: needs(daemon).get(("outage", "job")))["text"]
        )
        assert [run["id"] for run in daemon.runs("job", "queued")] == runs[3:]
        assert "3 attempts in a row failed" in daemon.cli("explain", "job").stdout
        target.script(Response())
        assert daemon.api("POST", "rules/job/retry")["retried"] == runs[:3]
        daemon.wait_runs("job", 20, "succeeded")
        assert sorted(request.json["n"] for request in target.requests[3:]) == list(range(20))
    assert needs(daemon) == {}


def test_an_automatic_pause_holds_one_time_events_of_every_source_across_a_restart(daemon):
    (daemon.work / "in").mkdir()
    (daemon.work / "items").write_text("[]")
    poll = {"kind": "command", "run": "cat items", "every": "100ms"}
    sources = {
        "hook": {},
        "files": {"source": {"kind": "file-watch", "path": f"{daemon.work}/in/*", "settle": "10ms"}},
        "items": {"source": poll, "conditions": {"field": "$[*]", "op": "added"}},
        "follower": {"source": {"kind": "run", "rule": "leader"}},
        "level": {"source": poll},
    }
    actions = [
        {"kind": "shell", "run": f"test -e {daemon.work}/mended"},
        {"kind": "prompt", "text": "Go on."},
    ]
    agent = {"actions": actions, "agent": {"sandbox": "off"}}
    rules = [hook_rule(name=name, **agent, **keys) for name, keys in sources.items()]
    flaky = hook_rule(name="flaky", **agent | {"actions": [{"kind": "shell", "run": "exit 75"}, actions[1]]})
    held = [name for name in sources if name != "level"]
    with ScriptedModel([say("done")]) as model:
        env = {"REACTOR_FAILURES_TO_PAUSE": "1", **model.env}
        daemon.start([*rules, flaky | {"retries": 0}, hook_rule(name="leader", text="x")], env=env)
        for name in ("flaky", *sources):
            daemon.wait(daemon.api("POST", f"rules/{name}/run", {})["id"], "failed")
        daemon.restart()
        assert {rule["name"] for rule in daemon.api("GET", "rules") if rule["state"] == "paused"} == {
            *sources
        }
        daemon.fire("hook"), daemon.fire("leader")
        (daemon.work / "in" / "new").write_text("x")
        (daemon.work / "items").write_text("[1]")
        waiting = [daemon.wait_runs(name, 1, "queued")[0]["id"] for name in held]
        eventually(lambda: "paused" in [run["reason"] for run in daemon.runs("level", "blocked")])
        (daemon.work / "mended").touch()
        for name in held:
            daemon.api("POST", f"rules/{name}/resume")
        assert [daemon.wait(run)["status"] for run in waiting] == ["succeeded"] * len(held)


def test_an_edit_of_debounce_or_batch_loses_no_event_of_a_gathering_run(daemon):
    def define(name, text, **guards):
        daemon.api("POST", "rules", {**hook_rule(name=name, text=text, guards=guards), "workspace": None})

    daemon.start()
    define("grows", "{{ payload.n }}", debounce="1h")
    (run,) = {daemon.fire("grows", {"n": n}) for n in range(3)}
    define("grows", EVENTS, batch={"size": 5, "wait": "1h"})
    assert [daemon.fire("grows", {"n": n}) for n in (3, 4)] == [run, run]
    assert daemon.wait(run)["summary"] == "0,1,2,3,4"

    define("stays", EVENTS, debounce="1h")
    (run,) = {daemon.fire("stays", {"n": n}) for n in range(3)}
    define("stays", EVENTS, debounce="10ms")
    assert daemon.wait(run)["summary"] == "2"

    for name, guards in (("ends", {}), ("debounces", {"debounce": "10ms"})):
        define(name, EVENTS, batch={"wait": "1h"})
        (run,) = {daemon.fire(name, {"n": n}) for n in range(3)}
        define(name, "{{ payload.n }}", **guards)
        later = daemon.fire(name, {"n": 3})
        assert [daemon.wait(each)["summary"] for each in (run, later)] == ["0,1,2", "3"]

    define("shrinks", EVENTS, batch={"wait": "1h"})
    (run,) = {daemon.fire("shrinks", {"n": n}) for n in range(2)}
    define("shrinks", EVENTS, batch={"size": 2, "wait": "1h"})
    assert daemon.wait(run)["summary"] == "0,1"


def test_the_end_of_an_edge_withdraws_its_approval_and_only_a_notice_needs_none(daemon):
    edge = {"risk": "high", "trigger": "edge", "conditions": IS_DOWN, "key": "$.host"}
    clears = {
        "silent": {},
        "tells": {"on_clear": {"kind": "log", "text": "up again"}},
        "acts": {"on_clear": {"kind": "shell", "run": "true"}},
    }
    daemon.start([hook_rule("true", name, **edge, **keys) for name, keys in clears.items()])
    for name, statuses in (("silent", []), ("tells", ["succeeded"]), ("acts", ["awaiting-approval"])):
        ended, other = (daemon.fire(name, {"host": host, "up": False}) for host in "ab")
        cleared = daemon.hook(name, {"host": "a", "up": True}).json["runs"]
        run = daemon.wait(ended)
        assert (run["reason"], run["message"]) == ("withdrawn", "the match ended before the run was approved")
        assert daemon.run(other)["status"] == "awaiting-approval"
        assert [daemon.wait(each, "succeeded", "awaiting-approval")["status"] for each in cleared] == statuses
        assert daemon.api("POST", f"rules/{name}/retry")["retried"] == []
    assert {kind for kind, _ in needs(daemon)} == {"approval"}


def test_pruning_takes_what_waits_for_a_retry_last_and_then_tells_the_owner(daemon):
    def flood(name, count):
        return [daemon.fire(name, {"n": 0, "pad": "x" * 100_000}) for _ in range(count)]

    spent = {"budget": {"runs_per_day": 0}}
    rules = [hook_rule(name="busy"), hook_rule(name="huge", guards=spent)]
    env = {"REACTOR_LIMITS__HISTORY_SIZE": "2MiB", "REACTOR_MAX_RUN_HISTORY": "1"}
    daemon.start([*rules, hook_rule(text=EVENTS, guards=spent | {"batch": {"size": 2}})], env=env)
    blocked = list(dict.fromkeys(daemon.fire("job", {"n": n}) for n in range(6)))
    first = flood("busy", 40)[0]
    eventually(lambda: daemon.run(first)["event"] is None)
    refused = daemon.cli("retry", "job")
    assert refused.returncode == 1 and "Retried" not in refused.stdout
    assert "3 runs could not start again: guards.budget.runs_per_day is 0" in refused.stderr
    daemon.stop()
    daemon.start([*rules, hook_rule(text=EVENTS, guards={"batch": {"size": 2}})])
    assert daemon.api("POST", "rules/job/retry")["retried"] == blocked
    assert [daemon.wait(run)["summary"] for run in blocked] == ["0,1", "2,3", "4,5"]

    def all_are_accounted_for():
        found = needs(daemon)
        counts = [
            found[kind, "huge"]["count"] for kind in ("dropped", "blocked-runs") if (kind, "huge") in found
        ]
        return len(counts) == 2 and sum(counts) == 30

    newest = flood("huge", 30)[-2]
    eventually(all_are_accounted_for)
    dropped = needs(daemon)["dropped", "huge"]
    assert dropped["text"].startswith(f"{dropped['count']} runs") and "history_size" in dropped["text"]
    assert daemon.run(newest)["event"]


def test_a_run_that_is_too_old_to_retry_is_reported_and_retry_says_why(daemon):
    daemon.start(
        [hook_rule("false"), hook_rule(name="later", text="x")], env={"REACTOR_LIMITS__HISTORY_TIME": "500ms"}
    )
    run = daemon.wait(daemon.fire("job"), "failed")["id"]
    daemon.fire("later")
    assert "limits.history_time" in eventually(lambda: needs(daemon).get(("dropped", "job")))["text"]
    eventually(lambda: daemon.run(run)["event"] is None)
    reply = daemon.api("POST", "rules/job/retry", {"status": "failed"})
    assert reply["retried"] == [] and "no longer in the history" in reply["not_retried"][0]["why"]


def test_explain_blames_no_cooldown_for_a_queued_on_clear(daemon):
    edge = {"trigger": "edge", "conditions": IS_DOWN, "on_clear": {"kind": "log", "text": "up"}}
    daemon.start(hook_rule("exit 75", retry_delay="1h", guards={"cooldown": "1h"}, **edge))
    first = daemon.fire("job", {"up": False})
    daemon.fire("job", {"up": True})
    said = daemon.cli("explain", "job").stdout
    assert f"waits for {first} to finish" in said and "cooldown holds" not in said
