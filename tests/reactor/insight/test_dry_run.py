"""`reactor test`: one event, and no side effect."""

import json
from pathlib import Path

import pytest

from tests.support.daemon import eventually
from tests.support.drafts import leaf, rule, save
from tests.support.http_server import HttpServer

CHANGED = leaf("$.v", "changed")


def test_a_file_needs_no_daemon_and_nothing_runs(command):
    actions = [{"kind": "shell", "run": "touch {{ payload.v }} {{ env.KEY }}"}]
    file = save("a.json", rule(CHANGED, leaf("$.n", "gt", 1), actions=actions))
    payload, previous = save("now.json", {"v": "new", "n": 2}), save("then.json", {"v": "old"})
    report = command("test", file, "--payload", payload, "--previous", previous, "--json").json
    assert report["matched"] is True
    assert [(each["actual"], each["result"]) for each in report["conditions"]] == [("new", True), (2, True)]
    assert "new" in report["work"][0]["text"]
    assert not Path("new").exists()
    assert command("test", file, "--payload", payload, "--json").json["matched"] is False


@pytest.mark.parametrize(
    "saved", [b"1.10", b"1.10\r\n", b"\xef\xbb\xbf1.10\n", "1.10\r\n".encode("utf-16")], ids=repr
)
def test_a_text_payload_stays_text_however_it_is_saved(command, saved):
    done = command(
        "test", save("a.json", rule(leaf("$", "eq", "1.10"))), "--payload", "-", "--json", stdin=saved
    )
    assert (done.json["matched"], done.json["conditions"][0]["actual"]) == (True, "1.10")


def test_a_misspelt_path_gets_a_hint(command):
    done = command("test", save("a.json", rule(leaf("$.staus", "eq", "x"))), "--payload", '{"status": "x"}')
    assert (done.code, "would not fire" in done.out, "did you mean `$.status`" in done.out) == (0, True, True)


def test_an_edge_that_goes_on_does_not_fire_and_one_that_ends_clears(command):
    clear = [{"kind": "log", "text": "well again"}]
    file = save("a.json", rule(leaf("$.n", "gt", 1), trigger="edge", on_clear=clear))
    goes_on = command("test", file, "--payload", '{"n": 3}', "--previous", '{"n": 2}', "--json").json
    assert (goes_on["matched"], goes_on["fires"]) == (True, False)
    assert "well again" in command("test", file, "--payload", '{"n": 0}', "--previous", '{"n": 2}').out


def test_a_failing_status_makes_a_failed_read(command):
    file = save("a.json", rule(source={"kind": "http-poll", "url": "http://127.0.0.1:9/"}))
    assert "the read failed" in command("test", file, "--payload", "{}", "--meta", '{"status": 503}').out


def test_what_is_unclear_is_refused_with_the_fix(command):
    file = save("two.json", [rule(), rule(name="s")])
    assert "--rule NAME" in command("test", file, "--payload", "{}").err
    assert command("test", file, "--payload", "{}", "--rule", "s", "--json").json["rule"] == "s"
    assert "--payload" in command("test", file, "--rule", "s").err
    assert "no file gone.yaml" in command("test", "gone.yaml", "--payload", "{}").err
    assert "no daemon" in command("test", "name", "--payload", "{}").err


def test_on_a_live_rule_nothing_is_sent_and_baseline_cooldown_and_budget_stay(daemon, command):
    with HttpServer() as receiver:
        guards = {"cooldown": "1h", "on_cooldown": "skip", "budget": {"runs_per_day": 1}}
        daemon.start(rule(CHANGED, guards=guards, actions=[{"kind": "webhook", "url": receiver.url}]))
        daemon.hook("r", {"v": 1})
        before = daemon.api("GET", "rules/r")
        for _ in range(2):
            report = command("test", "r", "--payload", '{"v": 2}', "--json").json
            assert (report["matched"], report["guards"]["outcome"]) == (True, "start")
        assert (daemon.api("GET", "rules/r"), daemon.runs(), receiver.requests) == (before, [], [])

        assert daemon.wait(daemon.fire("r", {"v": 2}))["status"] == "succeeded"
        last = command("test", "r", "--json").json
        assert (last["event"]["payload"], last["conditions"][0]["previous"]) == ({"v": 2}, 1)
        assert (last["guards"]["outcome"], last["guards"]["reason"]) == ("block", "cooldown")
        assert last["guards"]["lifts_at"] >= daemon.api("GET", "rules/r")["cooldown_until"]
        draft = save("draft.json", rule(leaf("$.v", "increased")))
        assert command("test", draft, "--json").json["matched"] is True
        assert len(receiver.requests) == 1


def test_an_agent_sees_neither_the_owners_events_nor_into_the_owners_workflows(daemon):
    flows = {"ship": {"open_to_agents": True, "actions": [{"kind": "shell", "run": "ship --key hunter2"}]}}
    daemon.start({"rules": [rule(source={"kind": "webhook", "path": "mail"})], "workflows": flows})
    daemon.hook("mail", {"text": "private"})
    draft = "{name: r, source: {kind: webhook, path: mail}, actions: [{kind: workflow, name: ship}]}"

    def ask(path, body=None):
        return daemon.request("POST" if body else "GET", f"/api/{path}", body, token="agent")

    assert ask("dry-run", {"name": "r"}).status == ask("rules/r/explain").status == 404
    assert ask("backtest", {"name": "r"}).status == 404
    assert ask("doctor").status == 403
    assert ask("dry-run", {"text": draft}).status == 400
    (report,) = ask("backtest", {"text": draft}).json
    assert (report["events"], report["live"]) == (0, None)
    own = ask("dry-run", {"text": draft, "payload": {}})
    assert (own.json["matched"], b"hunter2" in own.body) == (True, False)
    as_owner = str(daemon.api("POST", "dry-run", {"text": draft}))
    assert "hunter2" in as_owner
    assert "private" in as_owner


def test_a_text_payload_with_crlf_reads_as_a_watched_file_would(command):
    done = command(
        "test", save("a.json", rule(leaf("$", "eq", "a\nb"))), "--payload", "-", "--json", stdin=b"a\r\nb"
    )
    assert done.json["matched"] is True


@pytest.mark.parametrize("path", ["data/d.json", "data", "data/*.json"])
def test_a_payload_is_compared_with_the_baseline_of_a_watched_file(daemon, command, path):
    Path("data").mkdir()
    file = save(daemon.work / "data/d.json", {"v": 1})
    source = {"kind": "file-watch", "path": str(daemon.work / path)}
    daemon.start(rule(CHANGED, source=source, actions=[{"kind": "log", "text": "{{ meta.path }}"}]))
    eventually(lambda: daemon.api("GET", "rules/r")["last_event"])
    report = command("test", "r", "--payload", '{"v": 2}', "--json").json
    assert (report["fires"], report["conditions"][0]["previous"]) == (True, 1)
    assert str(file) in report["work"][0]["text"]
    assert command("test", "r", "--payload", '{"v": 1}', "--json").json["fires"] is False


def test_a_made_up_event_names_the_one_watched_file_in_a_dry_run_and_in_a_real_one(daemon, command):
    source = {"kind": "file-watch", "path": "d.json"}
    watch = rule(source=source, actions=[{"kind": "log", "text": "{{ meta.name }} {{ meta.change }}"}])
    assert "d.json modified" in command("test", save("a.json", watch), "--payload", "{}").out
    daemon.start(watch)
    assert command("run", "r", "--payload", "{}", "--wait", "--json").json["summary"] == "d.json modified"


def test_an_empty_payload_file_does_not_run_the_last_event(command):
    Path("empty.yaml").touch()
    assert "empty.yaml is empty" in command("run", "r", "--payload", "empty.yaml").err


def test_a_draft_judges_a_payload_against_what_its_source_last_gave(daemon):
    def fires(condition, payload):
        body = {"text": json.dumps(rule(condition)), "payload": payload}
        return daemon.api("POST", "dry-run", body)["fires"]

    daemon.start([rule(CHANGED)]).hook("r", {"v": 1, "n": 5})
    assert [fires(CHANGED, {"v": v}) for v in (1, 2)] == [False, True]
    assert [fires(leaf("$.n", "increased"), {"n": n}) for n in (5, 6)] == [False, True]
