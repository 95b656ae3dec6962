"""One list of what needs the owner is behind the status, the doctor, the pages and the notices."""

import json

import pytest

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response

LOG = [{"kind": "log", "text": "hi"}]
FAIL = [{"kind": "shell", "run": "test -e mended"}]
HOOK = {"kind": "webhook"}


def needs(daemon):
    return daemon.api("GET", "status")["needs"]["first"]


def kinds(daemon):
    return sorted((need["kind"], need["rule"], need["count"]) for need in needs(daemon))


def test_every_interface_shows_the_same_list(daemon):
    daemon.start(
        [
            {"name": "asks", "source": HOOK, "risk": "high", "actions": LOG},
            {"name": "fails", "source": HOOK, "actions": FAIL},
            {"name": "spent", "source": HOOK, "actions": LOG, "guards": {"budget": {"runs_per_day": 1}}},
            {"name": "no-model", "source": HOOK, "goal": "Work."},
            {"name": "off", "source": HOOK, "goal": "Work.", "enabled": False},
            {"name": "down", "source": {"kind": "command", "run": "exit 9"}, "actions": LOG},
            {"name": "wrong", "source": {"kind": "cron"}, "actions": LOG},
        ]
    )
    daemon.wait(daemon.fire("asks"), "awaiting-approval")
    for name in ("fails", "fails", "spent", "spent"):
        daemon.wait(daemon.fire(name))
    expected = [
        ("approval", "asks", 1),
        ("blocked-runs", "spent", 1),
        ("cannot-run", "no-model", 1),
        ("failed-runs", "fails", 2),
        ("mistake", "wrong", 1),
        ("source", "down", 1),
    ]
    eventually(lambda: kinds(daemon) == expected, lambda: kinds(daemon))
    daemon.restart()
    eventually(lambda: kinds(daemon) == expected, lambda: kinds(daemon))

    rules = {rule for _, rule, _ in expected}
    for path in ("overview", "attention"):
        groups = [group for group in daemon.api("GET", path).values() if isinstance(group, dict)]
        assert {need["rule"] for group in groups for need in group.get("first", ())} == rules
    assert '"text"' not in json.dumps(daemon.api("GET", "attention"))
    assert {each["rule"] for each in daemon.api("GET", "doctor")} - {None, "off"} == rules
    assert [need["kind"] for need in daemon.api("GET", "rules/fails")["needs"]["first"]] == ["failed-runs"]
    shown = daemon.cli("status")
    assert "6 things need you" in shown.stdout
    assert "fails: 2 runs failed; the last was run-3" in shown.stderr
    assert "`reactor retry fails`, or `reactor dismiss fails`" in shown.stderr


def test_a_one_time_run_stays_on_the_list_until_it_is_retried_or_dismissed(daemon):
    daemon.start([{"name": "fails", "source": HOOK, "actions": FAIL}])
    first, second, third = (daemon.wait(daemon.fire("fails"))["id"] for _ in range(3))
    assert daemon.cli("dismiss", first).stdout == "Dismissed 1 run.\n"
    assert daemon.request("POST", f"/api/runs/{first}/dismiss").status == 409
    assert daemon.request("POST", "/api/rules/fials/dismiss").status == 404
    assert daemon.request("POST", f"/api/runs/{second}/dismiss", token="agent").status == 403

    (daemon.rules / "mended").touch()
    assert daemon.wait(daemon.fire("fails"))["status"] == "succeeded"
    assert kinds(daemon) == [("failed-runs", "fails", 2)]
    daemon.api("POST", f"runs/{second}/retry")
    assert daemon.wait(second)["status"] == "succeeded"
    assert [need["id"] for need in needs(daemon)] == [third]
    assert daemon.api("POST", "rules/fails/dismiss") == {"runs": 1, "problems": 0}
    assert "Health     ok" in daemon.cli("status").stdout
    daemon.api("POST", f"runs/{third}/retry")
    assert daemon.wait(third)["status"] == "succeeded"


def test_a_block_that_the_rule_or_the_owner_asked_for_needs_nobody(daemon):
    cooling = {"cooldown": "1h", "on_cooldown": "skip"}
    daemon.start(
        [
            {"name": "cools", "source": HOOK, "actions": LOG, "guards": cooling},
            {"name": "asks", "source": HOOK, "risk": "high", "actions": LOG},
        ]
    )
    assert [daemon.wait(daemon.fire("cools"))["reason"] for _ in range(2)] == [None, "cooldown"]
    run = daemon.wait(daemon.fire("asks"), "awaiting-approval")["id"]
    daemon.api("POST", f"runs/{run}/reject")
    daemon.api("POST", "rules/cools/pause")
    assert needs(daemon) == []


@pytest.mark.parametrize("ending", ["success", "dismissal"])
def test_a_failing_schedule_is_listed_once(daemon, ending):
    daemon.start([{"name": "polls", "source": {"kind": "cron", "every": "1s"}, "actions": FAIL}])
    eventually(lambda: [need["kind"] for need in needs(daemon)] == ["failing"])
    if ending == "success":
        (daemon.rules / "mended").touch()
    else:
        daemon.api("POST", "rules/polls/pause")
        eventually(lambda: not daemon.api("GET", "status")["running"])
        assert daemon.api("POST", "dismiss", {"everything": True}) == {"runs": 0, "problems": 1}
    eventually(lambda: not needs(daemon))


def test_a_rule_can_run_again_once_its_variable_is_set(daemon):
    daemon.start([{"name": "greets", "source": HOOK, "actions": [{"kind": "log", "text": "{{ env.WHO }}"}]}])
    (need,) = needs(daemon)
    assert "it cannot run: env.WHO is not set" in need["text"]
    assert daemon.api("GET", "rules/greets/explain")["guards"]["reason"] == "preflight"
    (daemon.home / ".env").write_text("WHO=me\n")
    eventually(lambda: not needs(daemon))
    assert daemon.api("GET", "rules/greets/explain")["guards"]["outcome"] == "start"


def test_a_rule_that_follows_a_renamed_rule_is_listed_until_it_has_the_new_name(daemon):
    def rules(name, followed):
        follower = {"name": "follows", "source": {"kind": "run", "rule": followed}, "actions": LOG}
        return [{"name": name, "source": HOOK, "actions": LOG}, follower]

    daemon.start(rules("tests", "tests"))
    assert not needs(daemon)
    daemon.write(rules("checks", "tests"))
    assert 'follows the rule "tests"' in eventually(lambda: needs(daemon))[0]["text"]
    daemon.write(rules("checks", "checks"))
    eventually(lambda: not needs(daemon))


def test_lost_letters_of_a_delivery_are_listed_while_its_rule_is_active_and_has_no_encoding(daemon):
    rule = {"name": "form", "source": HOOK, "actions": [{"kind": "log", "text": "{{ payload.name }}"}]}
    request = "form", b"name=M%FCller", {"Content-Type": "application/x-www-form-urlencoded"}
    daemon.start([rule])
    assert daemon.wait(daemon.fire(*request))["summary"] == "M\ufffdller"
    assert "encoding: windows-1252" in needs(daemon)[0]["text"]
    daemon.api("POST", "rules/form/pause")
    assert not needs(daemon)
    daemon.api("POST", "rules/form/resume")
    assert kinds(daemon) == [("encoding", "form", 1)]
    daemon.write([{**rule, "source": {**HOOK, "encoding": "windows-1252"}}])
    eventually(lambda: not needs(daemon))
    assert daemon.wait(daemon.fire(*request))["summary"] == "Müller"


def test_a_source_that_was_refused_and_told_to_wait_is_still_listed_after_a_restart(daemon):
    with HttpServer(Response(429, headers={"Retry-After": "600"})) as server:
        daemon.start([{"name": "polls", "source": {"kind": "http-poll", "url": server.url}, "actions": LOG}])
        before = eventually(lambda: needs(daemon))
        daemon.stop()
        daemon.start()
        assert (eventually(lambda: needs(daemon)), len(server.requests)) == (before, 1)
