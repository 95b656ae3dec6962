"""Edits of served files, and rules that are defined through the API."""

import os
import sys

import pytest

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule
from tests.support.http_server import HttpServer, Response
from tests.support.mcp import RawAgent, state


def rule(name, text="hi"):
    return f"- name: {name}\n  source: {{kind: webhook}}\n  actions: [{{kind: log, text: {text}}}]\n"


def says(daemon, name):
    reply = daemon.hook(name)
    return daemon.wait(reply.json["runs"][0])["summary"] if reply.status == 202 else None


def test_a_broken_rule_keeps_its_last_good_version_and_the_others_reload(daemon):
    daemon.start(rule("a", "old") + rule("b", "old") + rule("gone"))
    daemon.write(rule("a", "new") + rule("b", "new").replace("kind: log", "kind: lgo"))
    (mistake,) = eventually(lambda: daemon.api("GET", "status")["mistakes"])
    assert mistake["text"].endswith('rules.yaml:6: unknown action "lgo"; did you mean "log"?')
    assert [says(daemon, name) for name in ("a", "b", "gone")] == ["new", "old", None]
    daemon.write("{ not yaml")
    eventually(lambda: daemon.api("GET", "status")["mistakes"] != [mistake])
    assert says(daemon, "a") == "new"


def test_files_come_and_go_and_a_name_stays_with_its_first_holder(daemon):
    daemon.start(rule("a", "first"))
    (daemon.rules / "more").mkdir()
    daemon.write(rule("a", "second") + rule("b"), "more/added.yaml")
    eventually(lambda: says(daemon, "b"))
    assert says(daemon, "a") == "first"
    assert "rename one" in daemon.api("GET", "status")["mistakes"][0]["text"]
    (daemon.rules / "rules.yaml").unlink()
    eventually(lambda: says(daemon, "a") == "second")


def test_reloads_leave_one_poller_with_its_baseline_and_a_new_source_resets_it(daemon):
    with HttpServer(Response(json={"v": 1})) as site:

        def poll(note, path="a", every="1h"):
            source = {"kind": "http-poll", "url": f"{site.url}/{path}", "every": every}
            conditions = [{"field": "$.v", "op": "changed"}]
            keys = {"source": source, "conditions": conditions, "actions": [{"kind": "log", "text": "x"}]}
            daemon.write({"name": "poll", "description": note, **keys})
            if daemon.process:
                eventually(lambda: daemon.api("GET", "rules/poll")["description"] == note)

        poll("0")
        eventually(
            lambda: daemon.api("GET", "rules/poll")["last_event"] if daemon.process else not daemon.start()
        )
        for note in "123":
            poll(note)
        assert len(site.requests) == 1
        site.script(Response(json={"v": 2}))
        daemon.restart().wait_runs("poll", 1)
        site.script(Response(json={"v": 3}))
        poll("moved", "b")
        eventually(lambda: daemon.api("GET", "rules/poll")["last_event"])
        assert len(daemon.runs()) == 1


def test_waiting_runs_of_a_rule_that_is_missing_for_a_while_are_kept(daemon):
    held = rule("a") + "  guards: {debounce: 1s}\n"
    run = daemon.start(held).fire("a")
    daemon.kill()
    daemon.start("{ broken")
    assert daemon.run(run)["status"] == "queued"
    daemon.write(held)
    daemon.wait(run, "succeeded")


def test_a_defined_rule_outlives_a_restart_with_its_spelling_and_a_file_s_rule_is_not_touched(daemon):
    daemon.start(rule("filed"))
    before = (daemon.rules / "rules.yaml").read_bytes()
    daemon.api("POST", "rules", rule("made") + "  conditions: [{field: $.v, op: eq, value: 1.10}]\n")
    daemon.restart()
    assert [len(daemon.hook("made", {"v": v}).json["runs"]) for v in ("1.10", "1.1")] == [1, 0]
    for method, path, body in (("POST", "rules", rule("filed")), ("DELETE", "rules/filed", None)):
        assert daemon.request(method, f"/api/{path}", body).status == 409
    daemon.api("POST", "rules/filed/pause")
    daemon.api("DELETE", "rules/made")
    assert daemon.restart().hook("made").status == 404
    assert len(daemon.runs("made")) == 1
    assert (daemon.rules / "rules.yaml").read_bytes() == before


def test_an_edited_workflow_reaches_the_rules_that_use_it(daemon):
    daemon.write("workflows: {greet: [{kind: log, text: 'old {{ args.who }}'}]}", "flows.yaml")
    daemon.start(
        "{name: a, source: {kind: webhook}, actions: [{kind: workflow, name: greet, args: {who: you}}]}"
    )
    assert says(daemon, "a") == "old you"
    daemon.write("workflows: {greet: [{kind: log, text: 'new {{ args.who }}'}]}", "flows.yaml")
    eventually(lambda: says(daemon, "a") == "new you")


def test_an_edit_to_debounce_drops_no_event_of_an_open_batch(daemon):
    daemon.start(hook_rule(text="{{ events | length }}", guards={"batch": {"wait": "3s"}}))
    (batch,) = {daemon.fire("job", {"n": n}) for n in range(3)}
    reloads = len(daemon.logged("rules.reloaded"))
    daemon.write(hook_rule(text="{{ events | length }}", guards={"debounce": "100ms"}))
    eventually(lambda: len(daemon.logged("rules.reloaded")) > reloads)
    daemon.fire("job", {"n": 3})
    assert daemon.wait(batch)["summary"] in ("3", "4")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_rule_in_a_folder_whose_name_is_not_utf8_stops_no_other(daemon):
    folder = daemon.rules / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "odd.yaml").write_text("{name: odd, source: {kind: webhook}, goal: x, workspace: .}")
    daemon.start(hook_rule()).hook("odd")
    assert daemon.wait(daemon.fire("job", {"n": 1}))["status"] == "succeeded"


@pytest.mark.parametrize(
    "source",
    [{"kind": "cron", "every": "1s"}, {"kind": "file-watch", "path": "news.txt"}],
    ids=["cron", "file-watch"],
)
def test_an_agent_s_rule_fires_once_the_rule_that_kept_it_unconfirmed_is_removed(daemon, source):
    log = [{"kind": "log", "text": "fired"}]
    follower = {"name": "follower", "source": {"kind": "run", "rule": "wanted"}, "actions": log}
    daemon.start().api("POST", "rules", follower)
    RawAgent(daemon).reactor_define(name="wanted", source=source, actions=log)
    assert state(daemon, "wanted") == "unconfirmed"
    daemon.api("DELETE", "rules/follower")
    assert state(daemon, "wanted") == "active"
    (daemon.work / "news.txt").write_text("new")
    assert daemon.wait_runs("wanted", 1, "succeeded")[0]["summary"] == "fired"
