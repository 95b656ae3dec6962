"""The real daemon under a wall clock that jumps, a machine that sleeps, and SIGSTOP."""

import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.programs.shifted_clock import ShiftedClock
from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, WAIT_FOR_GO, hook_rule

HOUR, DAY = 3600, 86400
KEY = {"Idempotency-Key": "once"}


@pytest.fixture
def clock(tmp_path):
    return ShiftedClock(tmp_path / "clock")


def schedule(name, **source):
    return hook_rule(name=name, text="{{ payload.scheduled_at }}", source={"kind": "cron", **source})


def wait_for_report(daemon, words):
    def told():
        needs = daemon.api("GET", "status")["needs"]["first"]
        return any(need["kind"] == "clock" and words in need["text"] for need in needs)

    eventually(told, lambda: f"{words}:\n{daemon.log[-2000:]}")


def wait_for_ticks(daemon):
    daemon.wait_runs("tick", len(daemon.runs("tick")) + 2)


def test_a_clock_that_is_far_ahead_for_a_moment_changes_nothing_even_with_a_restart(daemon, clock):
    next_week = (datetime.now(UTC) + timedelta(days=7)).isoformat()
    rules = [
        schedule("tick", every="200ms"),
        schedule("later", at=next_week),
        hook_rule(name="risky", risk="high"),
        hook_rule(guards={"budget": {"runs_per_day": 1}}),
    ]
    daemon.start(rules, prefix=clock.prefix, env={"REACTOR_MAX_RUN_HISTORY": "1"})
    asking, first = daemon.fire("risky"), daemon.wait(daemon.fire("job", {"n": 1}, KEY))

    clock.shift(60 * DAY)
    wait_for_report(daemon, "jumped 60d ahead")
    daemon.kill()
    daemon.start(prefix=clock.prefix)
    assert daemon.wait(daemon.fire("job", {"n": 2}))["reason"] == "budget"
    assert daemon.hook("job", {"n": 1}, KEY).status == 200
    wait_for_ticks(daemon)
    clock.shift(0)
    wait_for_report(daemon, "right again")
    wait_for_ticks(daemon)

    slots = [run["summary"] for run in daemon.runs("tick", "succeeded")]
    assert slots == sorted(set(slots)) and slots[-1] < next_week
    assert daemon.runs("later") == []
    assert (daemon.run(asking)["status"], daemon.run(first["id"])["status"]) == (
        "awaiting-approval",
        "succeeded",
    )


@pytest.mark.parametrize("jump", [60 * DAY, -DAY / 2])
@pytest.mark.slow
def test_after_a_jump_that_lasts_schedules_go_on_and_waits_keep_their_length(daemon, clock, jump):
    waits = {
        "retry": hook_rule("[ -e tried ] || { touch tried; exit 75; }", retry_delay="1h"),
        "cooldown": hook_rule(guards={"cooldown": "1h", "on_cooldown": "defer"}),
        "debounce": hook_rule(guards={"debounce": "1h"}),
        "batch": hook_rule(guards={"batch": {"wait": "1h"}}),
        "for": hook_rule(conditions=IS_DOWN, **{"for": "1h"}),
        "silence": hook_rule(text="quiet", silence="1h"),
    }
    others = [
        schedule("tick", cron="* * * * * *"),
        hook_rule(name="poll", source={"kind": "command", "run": "echo 1", "every": "50m"}, text="read"),
        hook_rule(name="count", count=2, within="1h"),
        hook_rule(name="risky", risk="high", guards={"approval_timeout": "1h"}),
        hook_rule(),
    ]
    daemon.start([*({**rule, "name": name} for name, rule in waits.items()), *others], prefix=clock.prefix)
    down = {"up": False, "n": 1}
    for name in ("retry", "cooldown", "cooldown", "debounce", "batch", "for", "count"):
        daemon.hook(name, down)
    asking, _ = daemon.fire("risky"), daemon.fire("job", down, KEY)
    eventually(lambda: daemon.logged("run.retrying"))
    daemon.wait_runs("poll", 1)

    def succeeded():
        return {name: len(daemon.runs(name, "succeeded")) - (name == "cooldown") for name in waits}

    clock.shift(jump)
    wait_for_report(daemon, "jumped")
    clock.sleep(HOUR / 4)
    wait_for_report(daemon, "now follow it")
    daemon.hook("batch", down)
    wait_for_ticks(daemon)
    assert succeeded() == dict.fromkeys(waits, 0)
    assert daemon.run(asking)["status"] == "awaiting-approval"
    assert daemon.hook("job", down, KEY).status == 200
    assert len(daemon.hook("count", down).json["runs"]) == 1

    clock.sleep(HOUR * 3 / 4)
    eventually(lambda: succeeded() == dict.fromkeys(waits, 1), succeeded)
    assert daemon.wait(asking)["reason"] == "expired"
    daemon.wait_runs("poll", 2)

    clock.shift(0)
    wait_for_report(daemon, "follows it if")
    clock.sleep(HOUR / 4)
    wait_for_report(daemon, "now follow it")
    wait_for_ticks(daemon)


def test_a_stopped_daemon_times_out_no_finished_command_and_hears_no_false_silence(daemon, clock):
    job = hook_rule()
    job["actions"] = [{"kind": "shell", "run": f"echo x >> began; {WAIT_FOR_GO}", "timeout": "2s"}]
    source = {"kind": "command", "run": "sleep 0.1; echo 1; echo x >> reads", "every": "200ms"}
    quiet = hook_rule(name="quiet", text="quiet", source=source, silence="2s")
    slow = {**quiet, "name": "slow", "silence": "1h"}
    slow["source"] = {
        "kind": "command",
        "run": "[ -e go ] && sleep 1.5; echo 1; echo x >> slow",
        "every": "30m",
    }
    daemon.start([job, quiet, slow], prefix=clock.prefix)

    def lines(name):
        return len(file.read_text().split()) if (file := daemon.work / name).exists() else 0

    eventually(lambda: lines("reads") > 1 and lines("slow"))
    run = daemon.fire("job")
    eventually(lambda: lines("began"))
    daemon.process.send_signal(signal.SIGSTOP)
    (daemon.work / "go").touch()
    time.sleep(2.5)
    clock.sleep(2 * HOUR)
    daemon.process.send_signal(signal.SIGCONT)
    assert (daemon.wait(run)["status"], lines("began")) == ("succeeded", 1)
    eventually(lambda: lines("slow") == 2)
    assert daemon.runs("quiet") == daemon.runs("slow") == []

    daemon.stop()
    clock.sleep(2 * HOUR)
    daemon.start(prefix=clock.prefix)
    eventually(lambda: lines("slow") == 3)
    assert daemon.runs("quiet") == daemon.runs("slow") == []
