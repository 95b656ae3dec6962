"""A rule keeps its state and its runs through edits, renames and absences, and no other rule gets them."""

import http.client
import json
import resource
import sqlite3
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import WAIT_FOR_GO, hook_rule
from tests.support.http_server import HttpServer, Response
from tests.support.mcp import RawAgent, Refusal
from tests.support.model import call, each_conversation, say

CHANGED = [{"field": "$.n", "op": "changed"}]
OPEN_HOOK = {"kind": "webhook", "auth": "none"}


def states(daemon):
    return {each["name"]: each["state"] for each in daemon.api("GET", "rules")}


def serve(daemon, file, *rules, gone=()):
    """Writes the file, and waits until the daemon has taken it up."""

    def is_served(rule):
        return daemon.request("GET", f"/api/rules/{rule['name']}").json.get("definition") == rule

    daemon.write(list(rules), f"{file}.yaml")
    eventually(lambda: all(map(is_served, rules)) and states(daemon).keys().isdisjoint(gone))


def stored(daemon, name):
    """The namespaces in which the database has something of this name."""
    sql = "SELECT shelf FROM state WHERE owner IN (?1, '[' || ?1 || ']') OR key = ?1"
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
        return {namespace for (namespace,) in database.execute(sql, (name,))}


def summaries(daemon, name, count):
    return [run["summary"] for run in daemon.wait_runs(name, count)]


@pytest.mark.parametrize("how", ["edit", "delete-then-create", "create-then-delete", "while-down"])
def test_a_renamed_rule_keeps_all_it_had_and_a_new_holder_of_its_name_gets_nothing(shared, how):
    old, new = f"old-{how}", f"new-{how}"
    keys = {"text": f"{how} {{{{ payload.n }}}}", "conditions": CHANGED}
    rule = hook_rule(name=old, guards={"cooldown": "1h", "overlap": "queue"}, **keys)
    serve(shared, how, rule)
    shared.hook(old, {"n": 0})
    first = shared.wait(shared.fire(old, {"n": 1}))["id"]
    waiting = shared.fire(old, {"n": 2})
    before = shared.api("POST", f"rules/{old}/pause") and shared.api("GET", f"rules/{old}")

    both = {**rule, "name": new}, hook_rule(name=old, text=f"another {how}", source=OPEN_HOOK)
    if how == "delete-then-create":
        serve(shared, how, gone=[old])
        serve(shared, how, both[0])
    elif how == "create-then-delete":
        serve(shared, how, rule, both[0])
        serve(shared, how, both[0], gone=[old])
    elif how == "while-down":
        shared.kill()
        shared.write(list(both), f"{how}.yaml")
        shared.start()
    serve(shared, how, *both)

    after = shared.api("GET", f"rules/{new}")
    assert [after[key] for key in ("state", "budget", "cooldown_until")] == [
        before[key] for key in ("state", "budget", "cooldown_until")
    ]
    assert (states(shared)[old], shared.api("GET", f"rules/{old}")["budget"]["today"]["runs"]) == (
        "active",
        0,
    )
    assert "problems" not in stored(shared, old) | stored(shared, new)
    serve(shared, how, hook_rule(name=new, **keys), both[1])
    shared.api("POST", f"rules/{new}/resume")
    assert shared.wait(waiting)["summary"] == f"{how} 2"
    assert shared.hook(new, {"n": 2}).json["runs"] == []
    third = shared.fire(new, {"n": 3})
    assert [run["id"] for run in shared.runs(new)] == [first, waiting, third]
    assert shared.runs(old) == []


def test_a_rule_that_is_renamed_at_work_finishes_its_queue_and_knows_its_deliveries(shared):
    rule = hook_rule(WAIT_FOR_GO, name="busy")
    serve(shared, "busy", rule)
    runs = [shared.fire("busy", headers={"Idempotency-Key": str(n)}) for n in range(3)]
    shared.wait(runs[0], "running")
    serve(shared, "busy", {**rule, "name": "still-busy", "source": {"kind": "webhook", "path": "busy"}})
    assert shared.hook("busy", headers={"Idempotency-Key": "1"}).json["duplicate"]
    (shared.work / "go").touch()
    assert [run["id"] for run in shared.wait_runs("still-busy", 3, "succeeded")] == runs


def test_a_renamed_goal_keeps_its_private_folder_and_its_note(shared, model):
    def goal(name, text="Keep a diary."):
        return {"name": name, "source": {"kind": "webhook"}, "goal": text}

    serve(shared, "diary", goal("diary"))
    model.script = each_conversation(call("write_file", path="diary.txt", content="plum"), say("Wrote it."))
    shared.wait(shared.fire("diary"), "succeeded")
    serve(shared, "diary", goal("journal"), goal("diary", "Start afresh."))

    model.script = each_conversation(call("read_file", path="diary.txt"), say("Read it."))
    for name, is_heir in (("journal", True), ("diary", False)):
        shared.wait(shared.fire(name), "succeeded")
        assert ("plum" in model.requests[-1].text, "Wrote it." in model.requests[-1].text) == (is_heir,) * 2


def test_the_runs_of_a_removed_rule_never_reach_another_source_s_rule(shared):
    rule = hook_rule(name="deploy", text="deploy", source=OPEN_HOOK, guards={"debounce": "1h"})
    serve(shared, "deploy", rule)
    run = shared.fire("deploy")
    shared.api("POST", "rules/deploy/pause")
    serve(shared, "deploy", gone=["deploy"])

    serve(shared, "deploy", {**rule, "source": {"kind": "webhook"}})
    ended = shared.wait(run)
    assert (ended["status"], states(shared)["deploy"]) == ("cancelled", "active")
    assert "another rule has taken the name" in ended["message"]
    assert shared.request("POST", f"/api/runs/{run}/retry").status == 409


def test_an_agent_cannot_take_the_name_of_a_rule_that_may_return_or_the_folder_of_a_renamed_one(shared):
    kept = hook_rule(name="first-name", text="first name")
    serve(shared, "names", hook_rule(name="away", text="away"), kept)
    serve(shared, "names", {**kept, "name": "second-name"}, gone=["away"])
    for name in ("away", "first-name"):
        with pytest.raises(Refusal, match="an earlier rule"):
            RawAgent(shared).reactor_define(name=name, source={"kind": "webhook"}, actions=kept["actions"])


def test_a_run_outlasts_an_edit_of_source_or_work_and_waits_for_a_retry_after_an_edit_of_both(shared):
    slow = {"guards": {"debounce": "1h"}}
    serve(shared, "edited", hook_rule(name="edited", text="one", **slow))
    run = shared.fire("edited")
    serve(shared, "edited", hook_rule(name="edited", text="two", **slow))
    serve(shared, "edited", hook_rule(name="edited", text="two", source=OPEN_HOOK, **slow))
    assert shared.run(run)["status"] == "queued"

    serve(shared, "edited", hook_rule(name="edited", text="three"))
    assert shared.wait(run)["status"] == "blocked"
    shared.api("POST", "rules/edited/retry")
    assert shared.wait(run, "succeeded")["summary"] == "three"


def test_a_delivery_waits_a_moment_for_an_absent_rule_and_is_then_asked_to_come_again(shared):
    rule = hook_rule(name="back-soon", text="back")
    serve(shared, "back", rule)
    serve(shared, "back", gone=["back-soon"])
    with closing(http.client.HTTPConnection("127.0.0.1", shared.port)) as sender:
        sender.request("POST", "/hooks/back-soon", "{}", {"X-Reactor-Token": shared.token("webhook")})
        serve(shared, "back", rule)
        assert sender.getresponse().status == 202
    assert summaries(shared, "back-soon", 1) == ["back"]

    serve(shared, "back", gone=["back-soon"])
    reply = shared.hook("back-soon")
    assert reply.status == 503 and "retry-after" in reply.headers
    serve(shared, "back", {**rule, "name": "back-for-good"})
    assert shared.hook("back-soon").status == 404


def test_a_poll_keeps_its_baseline_when_its_pace_or_its_token_changes(shared):
    with HttpServer(Response(json={"n": 1})) as site:

        def poll(**keys):
            source = {"kind": "http-poll", "url": site.url, **keys}
            serve(shared, "poll", hook_rule(name="poll", source=source, conditions=CHANGED))

        poll(every="1h")
        eventually(lambda: shared.api("GET", "rules/poll")["last_event"])
        site.script(Response(json={"n": 2}))
        poll(every="30m", timeout="5s", headers={"Authorization": "Bearer new"})
        assert summaries(shared, "poll", 1) == ["2"]


def test_a_shared_poll_that_was_told_to_wait_still_waits_after_an_absence_and_an_edit(shared):
    with HttpServer(Response(status=429, headers={"Retry-After": "3000"})) as site:
        source = {"kind": "http-poll", "url": site.url, "every": "1s"}
        serve(shared, "told", hook_rule(name="told", text="told", source=source))
        eventually(lambda: shared.api("GET", "rules/told")["last_event"])
        serve(shared, "told", gone=["told"])
        serve(shared, "told", hook_rule(name="told", text="told", source={**source, "every": "2s"}))
        later = datetime.now(UTC) + timedelta(minutes=30)
        eventually(lambda: datetime.fromisoformat(shared.api("GET", "rules/told")["next_at"]) > later)
        assert len(site.requests) == 1


def test_no_file_runs_again_after_an_edit_a_rename_a_disabling_or_a_move_of_the_folder(daemon):
    def inbox(name="inbox", enabled=True, **keys):
        source = {"kind": "file-watch", "path": "inbox", "existing": True, **keys}
        log = {"kind": "log", "text": "{{ meta.name }}"}
        return {"name": name, "source": source, "enabled": enabled, "actions": [log]}

    def arrives(name, file):
        (daemon.rules / "inbox" / file).write_text('{"n": 1}')
        seen.append(file)
        assert summaries(daemon, name, len(seen)) == seen

    seen, compared = [], {**inbox("compared"), "conditions": CHANGED}
    (daemon.rules / "inbox").mkdir()
    daemon.start([inbox(), compared])
    arrives("inbox", "a.json")
    serve(daemon, "rules", inbox(settle="20ms"), compared)
    arrives("inbox", "b.json")
    serve(daemon, "rules", inbox(enabled=False), compared)
    serve(daemon, "rules", inbox("letters", path="./inbox/"), compared)
    arrives("letters", "c.json")

    daemon.stop()
    daemon.rules = daemon.rules.rename(daemon.folder / "moved")
    (daemon.rules / "inbox/a.json").write_text('{"n": 2}')
    seen.append("a.json")
    assert summaries(daemon.start(), "compared", 1) == ["a.json"]
    arrives("letters", "d.json")


def test_a_rule_that_stays_away_is_reported_then_its_runs_end_and_then_its_state_goes(daemon):
    daemon.home.mkdir(mode=0o700)
    (daemon.home / "config.yaml").write_text("limits: {absent_run_time: 400ms, absent_rule_time: 2s}")
    source = {"kind": "file-watch", "path": "../work"}
    job = hook_rule(conditions=CHANGED, guards={"cooldown": "1h", "overlap": "queue"})
    daemon.start([job, hook_rule(name="files", source=source)]).hook("job", {"n": 0})
    _, waiting = (daemon.fire("job", {"n": n}) for n in (1, 2))
    daemon.api("POST", "rules/job/pause")
    eventually(lambda: stored(daemon, "job") >= {"memory", "cooldowns", "pauses"})
    assert "source" in stored(daemon, "files")

    (daemon.rules / "rules.yaml").unlink()
    eventually(lambda: "is no longer in the served files" in json.dumps(daemon.api("GET", "status")))
    ended = daemon.wait(waiting)
    assert ended["status"] == "blocked" and "has not been served" in ended["message"]
    eventually(lambda: not stored(daemon, "job") | stored(daemon, "files"))
    assert daemon.hook("job").status == 404
    assert list((daemon.home / "last-good").iterdir()) == []

    serve(daemon, "rules", hook_rule())
    daemon.api("POST", f"runs/{waiting}/retry")
    assert daemon.wait(waiting, "succeeded")["summary"] == "2"


def test_the_last_good_version_outlives_a_restart_but_not_its_file(shared):
    spelt = "- {name: spelt, source: {kind: webhook}, actions: {kind: log, text: 1.10}}  # a remark\n"
    secret = "- {name: secret, source: {kind: webhook, auth: {kind: token, secret: plum}}, goal: x}\n"
    shared.write(spelt + secret, "good.yaml")

    def copies():
        content = b""
        for copy in (shared.home / "last-good").glob("*.*"):
            with suppress(FileNotFoundError):  # The daemon may have deleted it meanwhile.
                content += copy.read_bytes()
        return content

    content = eventually(lambda: b"spelt" in copies() and copies())
    assert b"remark" not in content and (shared.home / "last-good").stat().st_mode & 0o077 == 0
    shared.kill()
    shared.write("{ broken", "good.yaml")
    shared.start()
    assert shared.wait(shared.fire("spelt"))["summary"] == "1.10"
    assert states(shared)["secret"] == "active"
    assert "good.yaml" in shared.api("GET", "status")["mistakes"][0]["text"]

    (shared.rules / "good.yaml").unlink()
    eventually(lambda: b"spelt" not in copies())
    shared.write("{source: {kind: webhook}, broken", "good.yaml")
    eventually(lambda: shared.api("GET", "status")["mistakes"])
    assert "spelt" not in states(shared)
    (shared.rules / "good.yaml").unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets the limits of another process")
def test_a_lack_of_descriptors_removes_no_rule_and_an_edit_loads_once_it_is_over(shared):
    serve(shared, "scarce", hook_rule(name="scarce", text="before"))
    vanished = len(shared.logged("rule.vanished"))
    limits = resource.prlimit(shared.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(shared.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        shared.write(edited := hook_rule(name="scarce", text="after"), "scarce.yaml")
        eventually(
            lambda: any("Too many open files" in each["error"] for each in shared.logged("rule.broken"))
        )
    finally:
        resource.prlimit(shared.process.pid, resource.RLIMIT_NOFILE, limits)
    eventually(lambda: shared.api("GET", "rules/scarce")["definition"] == edited)
    eventually(lambda: not shared.api("GET", "status")["mistakes"])
    assert len(shared.logged("rule.vanished")) == vanished


def test_a_rule_file_returns_to_a_closed_folder_unless_an_agent_could_have_written_it(shared, model):
    (shared.rules / "site").mkdir()
    own = hook_rule(name="own", text="own", workspace=".")
    serve(shared, "site/own", own)
    workspace = {"path": "site", "in_place": True}
    serve(
        shared,
        "writer",
        {"name": "writer", "source": {"kind": "webhook"}, "goal": "x", "workspace": workspace},
    )
    file = shared.rules / "site/own.yaml"

    file.unlink()
    eventually(lambda: "own" not in states(shared))
    shared.restart()
    serve(shared, "site/own", own)
    assert "problems" not in stored(shared, "own")

    file.unlink()
    eventually(lambda: "own" not in states(shared))
    model.script = each_conversation(call("write_file", path="own.yaml", content=json.dumps(own)), say("ok"))
    shared.wait(shared.fire("writer"), "succeeded")
    serve(shared, "searched", hook_rule(name="searched", text="searched"))
    assert file.exists() and "own" not in states(shared)


def test_an_edit_of_a_hook_s_auth_or_methods_keeps_its_delivery_ids(shared):
    def rule(name, **source):
        return hook_rule(name=name, text=name, source={"kind": "webhook", "path": "ids", **source})

    def deliver(delivery_id, token):
        headers = {"Idempotency-Key": delivery_id, "X-Reactor-Token": token}
        return len(shared.hook("ids", headers=headers, token=None).json["runs"])

    stays = rule("ids-open", auth="none")
    serve(shared, "ids", rule("ids", auth="none"), stays)
    assert deliver("1", "") == 2
    serve(shared, "ids", rule("ids", auth={"kind": "token", "secret": "first"}), stays)
    assert [deliver("1", "first"), deliver("2", "wrong"), deliver("2", "first")] == [0, 1, 1]
    serve(shared, "ids", rule("ids", auth={"kind": "token", "secret": "second"}, methods=["POST"]), stays)
    assert [deliver(each, "second") for each in "123"] == [0, 0, 2]


def test_a_rule_that_is_left_alone_keeps_its_state_when_an_equal_one_of_its_age_is_removed(shared):
    first, second = (hook_rule(name=name, text="twin") for name in ("twin-1", "twin-2"))
    serve(shared, "twins", first, second)
    shared.api("POST", "rules/twin-1/pause")
    serve(shared, "twins", second, gone=["twin-1"])
    assert states(shared)["twin-2"] == "active"


def test_a_delivery_to_the_hook_that_a_rule_had_before_its_renames_is_reported(shared):
    for name in ("url-1", "url-2", "url-3"):
        serve(shared, "url", hook_rule(name=name, text="url"))
    assert shared.hook("url-1").status == 404
    assert 'add "path: url-1"' in shared.api("GET", "rules/url-3")["health"]["refused_because"]
    eventually(lambda: b"/hooks/url-3 refused a delivery" in shared.request("GET", "/api/status").body)
    serve(shared, "url", hook_rule(name="url-3", text="url", source={"kind": "webhook", "path": "url-1"}))
    shared.fire("url-1")
    assert b"url-3" not in shared.request("GET", "/api/status").body
