"""Runs with no outside effect, which finish in the commit of their event."""

import sqlite3
from contextlib import closing

from tests.support.hook_rules import hook_rule

TWO_LINES = [
    {"kind": "log", "text": "first {{ payload.n }}"},
    {"kind": "log", "text": "{{ steps[0].output }}!"},
]


def test_the_run_is_finished_on_disk_when_its_sender_is_answered(daemon):
    run = daemon.start({**hook_rule(text="x"), "actions": TWO_LINES}).fire("job", {"n": 1})
    daemon.kill()
    with closing(sqlite3.connect(daemon.home / "reactor.db")) as database:
        assert database.execute("SELECT status, summary FROM runs").fetchall() == [("succeeded", "first 1!")]
    trace = daemon.start().run(run)["trace"]
    assert [step["kind"] for step in trace] == ["event", "guard", "action", "action", "result"]


def test_work_that_fails_is_reported_once_and_logs_each_finished_line_once(daemon):
    actions = [TWO_LINES[0], {"kind": "log", "text": "{{ payload.absent }}"}]
    run = daemon.wait(daemon.start({**hook_rule(text="x"), "actions": actions}).fire("job", {"n": 1}))
    assert (run["status"], run["attempts"]) == ("failed", 1) and "absent" in run["message"]
    daemon.stop()
    assert [line["text"] for line in daemon.logged("action.log")] == ["first 1"]


def test_an_unset_variable_still_blocks_the_run_in_preflight(daemon):
    run = daemon.wait(daemon.start(hook_rule(text="{{ env.NOT_SET }}")).fire("job"))
    assert (run["status"], run["reason"]) == ("blocked", "preflight")


def test_a_queue_too_long_for_one_commit_keeps_its_order(daemon):
    daemon.start(hook_rule(text="{{ item }}", for_each="$.items")).hook("job", {"items": list(range(1000))})
    daemon.wait(daemon.fire("job", {"items": [1000]}))
    daemon.stop()
    assert [line["text"] for line in daemon.logged("action.log")] == [str(n) for n in range(1001)]
    assert len(daemon.logged("run.succeeded")) == 1001
