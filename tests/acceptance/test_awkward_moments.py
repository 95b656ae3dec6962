"""Guards in combination, and edits, pauses and a full disk at the worst time."""

import os
import resource
import sys
import time

import pytest

from reactor.home import Home
from tests.support.daemon import eventually
from tests.support.guards import DispatcherHarness
from tests.support.model import ScriptedModel, fail, say

HELD = "touch began; while [ ! -e go ]; do sleep 0.02; done"
DOWN = [{"field": "$.up", "op": "eq", "value": False}]


def rule(run=None, text="{{ payload.n }}", name="job", **keys):
    action = {"kind": "shell", "run": run} if run else {"kind": "log", "text": text}
    return {"name": name, "source": {"kind": "webhook"}, "workspace": "../work", "actions": [action], **keys}


def edit(daemon, rules):
    reloads = len(daemon.logged("rules.reloaded"))
    daemon.write(rules)
    eventually(lambda: len(daemon.logged("rules.reloaded")) > reloads)


def lines(daemon, name="done"):
    return (daemon.work / name).read_text().split()


@pytest.mark.parametrize("guards", [{"debounce": "1s"}, {"batch": {"wait": "1s"}}], ids=["debounce", "batch"])
def test_the_end_of_an_edge_does_not_pass_its_gathering_start(daemon, guards):
    clear = [{"kind": "shell", "run": "echo up >> done"}]
    daemon.start(rule("echo down >> done", conditions=DOWN, trigger="edge", on_clear=clear, guards=guards))
    for run in [daemon.fire("job", {"up": False}), daemon.fire("job", {"up": True})]:
        daemon.wait(run)
    assert lines(daemon)[-1] == "up"


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit needs Linux")
@pytest.mark.parametrize("overlap", ["latest", "replace"])
def test_a_delivery_refused_for_a_full_disk_displaces_no_accepted_run(daemon, overlap):
    accepted = daemon.start(rule(HELD, guards={"overlap": overlap})).fire("job")
    eventually((daemon.work / "began").exists)
    if overlap == "latest":
        accepted = daemon.fire("job")
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    assert daemon.hook("job").status == 503
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, before)
    eventually(lambda: daemon.request("GET", "/healthz").status == 200)
    (daemon.work / "go").touch()
    assert daemon.wait(accepted)["status"] == "succeeded"


def test_each_rejected_tick_keeps_its_record(daemon):
    daemon.start(rule(text="x", source={"kind": "cron", "every": "1s"}, risk="high"))
    for _ in range(2):
        (asked,) = daemon.wait_runs("job", 1, "awaiting-approval")
        assert daemon.api("POST", f"runs/{asked['id']}/reject")["reason"] == "rejected"


def test_a_resume_raises_no_silence_alarm_if_events_kept_coming(daemon):
    daemon.start(rule(text="silent", silence="3s")).api("POST", "rules/job/pause")
    for _ in range(16):
        daemon.hook("job")
        time.sleep(0.2)
    daemon.api("POST", "rules/job/resume")
    time.sleep(0.2)
    assert daemon.runs() == []


def test_a_resume_does_not_fire_a_match_that_ended_during_the_pause(daemon):
    daemon.start(rule(text="down", conditions=DOWN, **{"for": "2s"})).hook("job", {"up": False})
    daemon.api("POST", "rules/job/pause")
    daemon.hook("job", {"up": True})
    time.sleep(2)
    daemon.api("POST", "rules/job/resume")
    time.sleep(0.2)
    assert daemon.runs() == []


def test_a_keyed_rule_that_writes_the_file_it_watches_stops_at_the_limit(daemon):
    rewrite = """echo '{"host": "a", "n": "{{ run.id }}"}' > state.json"""
    source = {"kind": "file-watch", "path": "../work/state.json"}
    daemon.start(rule(rewrite, source=source, key="$.host"), env={"REACTOR_LIMITS__CHAIN": "3"})
    (daemon.work / "state.json").write_text('{"host": "a"}')
    eventually(lambda: daemon.runs(status="blocked") or len(daemon.runs()) > 6)
    assert daemon.runs()[-1]["reason"] == "loop"


def test_resuming_a_rule_does_not_fire_another_that_shares_its_poll(daemon):
    source = {"kind": "command", "run": "echo x", "every": "1h"}
    daemon.start([rule(text="x", name=name, source=source) for name in ("hourly", "other")])
    daemon.wait_runs("hourly", 1)
    daemon.api("POST", "rules/other/pause")
    daemon.api("POST", "rules/other/resume")
    daemon.wait_runs("other", 2)
    assert len(daemon.runs("hourly")) == 1


@pytest.mark.parametrize("guards", [{"debounce": "1s"}, {"batch": {"wait": "1s"}}], ids=["debounce", "batch"])
def test_a_gathered_run_gets_every_added_item(daemon, guards):
    added = [{"field": "$.items[*]", "op": "added"}]
    daemon.start(rule(text="{{ added | join(' ') }}", conditions=added, guards=guards))
    for items in ([1], [1, 2], [1, 2, 3]):
        daemon.hook("job", {"items": items})
    eventually(lambda: not daemon.runs(status="queued") and not daemon.runs(status="running"))
    assert " ".join(run["summary"] for run in daemon.runs()) == "2 3"


def test_a_cooldown_drops_no_batch():
    harness = DispatcherHarness().rule(batch={"size": 2}, cooldown=60)
    for _ in range(6):
        harness.match()
    assert harness.blocked == {}


def test_an_edit_to_debounce_drops_no_event_of_an_open_batch(daemon):
    daemon.start(rule(text="{{ events | length }}", guards={"batch": {"wait": "3s"}}))
    (batch,) = {daemon.fire("job", {"n": n}) for n in range(3)}
    edit(daemon, rule(text="{{ events | length }}", guards={"debounce": "100ms"}))
    daemon.fire("job", {"n": 3})
    assert daemon.wait(batch)["summary"] in ("3", "4")


@pytest.mark.parametrize(
    "guards", [{"budget": {"runs_per_day": 1}}, {"cooldown": 3600}], ids=["budget", "cooldown"]
)
def test_replace_spares_the_run_under_way_if_the_new_one_cannot_start(guards):
    harness = DispatcherHarness().rule(overlap="replace", **guards)
    harness.match()
    harness.match()
    assert harness.replaced == []


def test_on_failure_runs_when_the_budget_leaves_no_second_attempt(daemon):
    told = [{"kind": "shell", "run": "touch told"}]
    daemon.start(rule("exit 75", retry_delay="10ms", on_failure=told, guards={"budget": {"runs_per_day": 1}}))
    run = daemon.wait(daemon.fire("job"))
    assert (run["status"], (daemon.work / "told").exists()) == ("failed", True)


def test_a_paused_rule_s_runs_are_retried_oldest_first(daemon):
    daemon.start(rule("test -e mended && echo {{ payload.n }} >> done"))
    for n in range(4):
        daemon.wait(daemon.fire("job", {"n": n}))
    daemon.api("POST", "rules/job/pause")
    (daemon.work / "mended").touch()
    daemon.api("POST", "rules/job/retry", {"status": "failed"})
    daemon.wait_runs("job", 4, "succeeded")
    assert lines(daemon) == ["0", "1", "2", "3"]


def test_a_manual_run_of_a_paused_rule_is_not_held_by_a_waiting_retry():
    harness = DispatcherHarness().rule()
    harness.dispatcher.retry_later(harness.match(), harness.now + 2, harness.now)
    harness.dispatcher.configure("rule", harness.policies["rule"], harness.now, paused=True)
    harness.advance(60)
    manual = harness.match(manual=True)
    harness.finish(harness.started[-1])
    assert harness.started[-1] is manual


def test_a_manual_run_knows_its_key(daemon):
    daemon.start(rule(text="{{ key }}", key="$.host"))
    run = daemon.wait(daemon.api("POST", "rules/job/run", {"payload": {"host": "a"}})["id"])
    assert (run["message"], run["summary"]) == ("", "a")


def test_a_rule_that_watches_the_home_does_not_unlock_it(daemon):
    daemon.start(rule(text="x", source={"kind": "file-watch", "path": f"{daemon.home}/daemon.*"}))
    assert Home(daemon.home).is_claimed()


def test_a_cooldown_that_began_under_a_wrong_clock_lasts_no_longer_than_it_should():
    harness = DispatcherHarness().rule(cooldown=60)
    harness.now += 365 * 86400
    harness.finish(harness.match())
    harness.now -= 365 * 86400
    later = harness.match()
    harness.advance(120)
    assert later in harness.started


def test_the_ledger_forgets_days_long_past():
    harness = DispatcherHarness().rule()
    first_day = harness.now
    for _ in range(60):
        harness.finish(harness.match())
        harness.advance(86400)
    assert harness.ledger.spent("rule", first_day).runs == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_rule_in_a_folder_whose_name_is_not_utf8_stops_no_other(daemon):
    folder = daemon.rules / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "odd.yaml").write_text("{name: odd, source: {kind: webhook}, goal: x, workspace: .}")
    daemon.start(rule()).hook("odd")
    assert daemon.wait(daemon.fire("job", {"n": 1}))["status"] == "succeeded"


def test_half_an_emoji_in_a_rejection_stops_nothing(daemon):
    run = daemon.start(rule(risk="high")).fire("job", {"n": 1})
    assert daemon.request("POST", f"/api/runs/{run}/reject", {"why": "\ud83d"}).status < 500
    assert daemon.hook("job", {"n": 2}).status == 202


def test_the_end_of_an_edge_is_not_a_success_to_the_rules_that_follow(daemon):
    edge = rule(text="down", conditions=DOWN, trigger="edge", on_clear=[{"kind": "log", "text": "up"}])
    follower = rule(text="x", name="next", source={"kind": "run", "rule": "job", "status": "succeeded"})
    daemon.start([edge, follower])
    for up in (False, True):
        daemon.wait(daemon.fire("job", {"up": up}))
    assert len(daemon.runs("next")) == 1


@pytest.mark.parametrize(
    "reply",
    [say("cut \ud83d"), fail(400, "cut \ud83d"), say("done").using(2**64, 1)],
    ids=["half-an-emoji", "half-an-emoji-in-an-error", "absurd-usage"],
)
def test_an_odd_reply_of_a_model_stops_no_other_rule(daemon, reply):
    goal = {"name": "goal", "source": {"kind": "webhook"}, "goal": "Do it.", "agent": {"sandbox": "off"}}
    with ScriptedModel([reply]) as model:
        daemon.start([goal, rule()], env=model.env).wait(daemon.fire("goal"))
    assert daemon.wait(daemon.fire("job", {"n": 1}))["status"] == "succeeded"
