"""What conditions remember is bounded, and the events that `for` holds stay on disk."""

import sqlite3
from contextlib import closing

from benchmarks.programs.shifted_clock import ShiftedClock
from tests.support.daemon import eventually
from tests.support.hook_rules import IS_DOWN, hook_rule

PADDING = "x" * 50_000


def held_rule(name, **keys):
    text = "{{ key }} {{ payload.padding | length }}"
    return hook_rule(name=name, text=text, key="$.id", conditions=IS_DOWN, **{"for": "1h"}, **keys)


def query(daemon, sql):
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
        return database.execute(sql).fetchone()[0]


def drops(daemon):
    needs = daemon.api("GET", "status")["needs"]["first"]
    return {need["rule"]: need for need in needs if need["kind"] == "dropped"}


def test_held_events_outlast_pruning_a_restart_and_an_edit_without_being_in_the_state(daemon, tmp_path):
    clock, other = ShiftedClock(tmp_path / "clock"), hook_rule(name="other", conditions=IS_DOWN)
    daemon.start([held_rule("job"), other], env={"REACTOR_LIMITS__HISTORY_SIZE": "500000"})
    for number in range(10):
        daemon.hook("job", {"id": number, "up": False, "padding": PADDING})
    daemon.hook("job", {"id": 0, "up": True})
    assert query(daemon, "SELECT sum(length(value)) FROM state") < len(PADDING)

    daemon.kill()
    edited = held_rule("job")
    edited["conditions"] = [{"field": "$.up", "op": "ne", "value": True}]
    daemon.start([edited, other], prefix=clock.prefix)
    for _ in range(40):
        daemon.hook("other", {"padding": PADDING})
    eventually(lambda: query(daemon, "SELECT count(*) FROM events") < 25)
    clock.sleep(3600)
    summaries = {run["summary"] for run in daemon.wait_runs("job", 9)}
    assert summaries == {f"{number} {len(PADDING)}" for number in range(1, 10)}


def test_a_rule_at_a_limit_in_bytes_forgets_its_oldest_keys_and_says_so(daemon):
    remembers = hook_rule(name="previous", key="$.id", text="{{ previous is none }}")
    limits = {"REACTOR_LIMITS__STATE_SIZE": "175000", "REACTOR_LIMITS__WAITING_SIZE": "175000"}
    daemon.start([held_rule("held"), remembers], env=limits)
    for number in range(5):
        daemon.hook("held", {"id": number, "up": False, "padding": PADDING})
        daemon.wait(daemon.fire("previous", {"id": number, "padding": PADDING}))

    found = drops(daemon)
    assert (found["held"]["count"], found["previous"]["count"]) == (2, 2)
    assert "limits.waiting_size" in found["held"]["text"] and "limits.state_size" in found["previous"]["text"]
    assert (
        query(daemon, "SELECT group_concat(key) FROM state WHERE owner = 'held' AND shelf = 'memory'")
        == "2,3,4"
    )


def test_one_kind_of_loss_does_not_hide_another_of_the_same_rule(daemon):
    def losses():
        needs = daemon.api("GET", "status")["needs"]["first"]
        return " ".join(need["text"] for need in needs if need["kind"] == "dropped")

    fails = hook_rule("echo {{ previous is none }}; false", key="$.id")
    limits = {"REACTOR_LIMITS__STATE_SIZE": "75000", "REACTOR_LIMITS__HISTORY_TIME": "500ms"}
    daemon.start([fails, hook_rule(name="later")], env=limits)
    for number in range(2):
        daemon.wait(daemon.fire("job", {"id": number, "padding": PADDING}), "failed")
    daemon.fire("later")

    eventually(lambda: "limits.history_time" in losses())
    assert "limits.state_size" in losses()
    assert daemon.cli("dismiss", "job").returncode == 0
    assert "limits.state_size" not in losses()


def test_the_losses_of_a_rule_leave_the_list_when_its_state_is_pruned(daemon):
    env = {"REACTOR_LIMITS__STATE_SIZE": "75000", "REACTOR_LIMITS__ABSENT_RULE_TIME": "200ms"}
    daemon.start(hook_rule(key="$.id", text="{{ previous is none }}"), env=env)
    for number in range(2):
        daemon.wait(daemon.fire("job", {"id": number, "padding": PADDING}))
    assert "job" in drops(daemon)

    daemon.write([])

    eventually(lambda: not drops(daemon), timeout=20)
