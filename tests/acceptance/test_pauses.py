"""Pausing and resuming a rule."""

import signal

from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, WAIT_FOR_GO, hook_rule

MARKER = hook_rule(name="marker", text="x", guards={"debounce": "50ms"})


def wait_for_due_timers(daemon):
    """Timers fire in order. So once the marker's debounce is over, every earlier timer has fired."""
    daemon.wait(daemon.fire("marker"), "succeeded")


def test_a_pause_holds_waiting_runs_and_survives_a_restart(daemon):
    daemon.start(hook_rule(WAIT_FOR_GO))
    first, second = daemon.fire("job"), daemon.fire("job")
    daemon.api("POST", "rules/job/pause")
    (daemon.work / "go").touch()
    daemon.wait(first, "succeeded")
    daemon.restart(signal.SIGTERM)
    assert daemon.hook("job").json["runs"] == []
    assert daemon.run(second)["status"] == "queued"
    daemon.api("POST", "rules/job/resume")
    daemon.wait(second, "succeeded")


def test_a_resume_raises_no_silence_alarm_if_events_kept_coming(daemon):
    rules = [hook_rule(name=name, text="silent", silence="2s") for name in ("job", "unpaused")]
    daemon.start([*rules, MARKER]).api("POST", "rules/job/pause")
    eventually(lambda: daemon.hook("job") and daemon.runs("unpaused"))
    daemon.api("POST", "rules/job/resume")
    wait_for_due_timers(daemon)
    assert daemon.runs("job") == []


def test_a_resume_does_not_fire_a_match_that_ended_during_the_pause(daemon):
    keys = {"text": "down", "conditions": IS_DOWN, "for": "2s"}
    daemon.start([hook_rule(**keys), hook_rule(name="unpaused", **keys), MARKER])
    daemon.hook("job", {"up": False})
    daemon.api("POST", "rules/job/pause")
    daemon.hook("job", {"up": True})
    daemon.hook("unpaused", {"up": False})
    daemon.wait_runs("unpaused", 1)
    daemon.api("POST", "rules/job/resume")
    wait_for_due_timers(daemon)
    assert daemon.runs("job") == []


def test_resuming_a_rule_does_not_fire_another_that_shares_its_poll(daemon):
    source = {"kind": "command", "run": "echo x", "every": "1h"}
    daemon.start([hook_rule(text="x", name=name, source=source) for name in ("hourly", "other")])
    daemon.wait_runs("hourly", 1)
    daemon.api("POST", "rules/other/pause")
    daemon.api("POST", "rules/other/resume")
    daemon.wait_runs("other", 2)
    assert len(daemon.runs("hourly")) == 1


def test_a_paused_rule_s_runs_are_retried_oldest_first(daemon):
    daemon.start(hook_rule("test -e mended && echo {{ payload.n }} >> done"))
    for n in range(4):
        daemon.wait(daemon.fire("job", {"n": n}))
    daemon.api("POST", "rules/job/pause")
    (daemon.work / "mended").touch()
    daemon.api("POST", "rules/job/retry", {"status": "failed"})
    daemon.wait_runs("job", 4, "succeeded")
    assert (daemon.work / "done").read_text().split() == ["0", "1", "2", "3"]
