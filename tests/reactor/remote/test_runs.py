"""Runs on workers, while nothing dies."""

import json
import random

import psutil

from tests.support.daemon import eventually
from tests.support.http_server import HttpServer, Response
from tests.support.remote import gated, has_ended, lines, process_in, rule, shell, steps, wait_for_message


def test_a_rule_with_a_worker_is_blocked_without_temporal(daemon):
    daemon.start(rule("gpu", actions=[shell("touch ran")]))
    run = daemon.wait(daemon.fire("job"))
    assert (run["status"], run["reason"]) == ("blocked", "preflight")
    assert "REACTOR_TEMPORAL" in run["message"]
    assert not (daemon.rules / "ran").exists()


def test_without_the_setting_nothing_of_temporal_is_loaded(daemon):
    daemon.start(rule(None, actions=[shell("true")]), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert daemon.wait(daemon.fire("job"))["status"] == "succeeded"
    assert "reactor.engine.runs.runner" in daemon.log
    assert "temporalio" not in daemon.log and "reactor.remote" not in daemon.log


def test_a_worker_without_a_server_setting_says_what_to_set(daemon):
    result = daemon.cli("worker")
    assert result.returncode == 1 and "REACTOR_TEMPORAL" in result.stderr


def test_the_wait_that_a_target_asks_of_a_worker_reaches_the_daemon(
    daemon, shared_server, queue, start_worker
):
    start_worker(shared_server)
    with HttpServer(Response(429, headers={"Retry-After": "3600"})) as target:
        daemon.start(rule(queue, actions=[{"kind": "webhook", "url": target.url}]), env=shared_server.env)
        run = daemon.fire("job")
        eventually(lambda: any("tried again after 1h" in step["text"] for step in daemon.run(run)["trace"]))


def test_a_worker_gets_the_daemons_vars(daemon, shared_server, queue, start_worker):
    start_worker(shared_server, env={"REACTOR_VARS__STAGE": "the-workers"})
    actions = [{"kind": "log", "text": "{{ vars.stage }}"}]
    daemon.start(rule(queue, actions=actions), env=shared_server.env | {"REACTOR_VARS__STAGE": "production"})
    assert daemon.wait(daemon.fire("job"))["summary"] == "production"


def test_work_and_checks_run_on_the_worker_and_its_secrets_stay_out_of_temporal(
    daemon, shared_server, queue, start_worker
):
    secret, daemons_own = "known-only-to-the-worker", "known-only-to-the-daemon"
    start_worker(shared_server, env={"KEY": secret})
    actions = [
        shell("echo {{ env.KEY }} | tee key"),
        gated("second"),
        {"kind": "log", "text": "{{ payload.n }}"},
    ]
    failing = rule(queue, "failing", actions=[shell("echo {{ env.KEY }} >&2; exit 3")])
    daemon.start(
        [rule(queue, actions=actions, verify=[{"kind": "file-changed", "path": "key"}]), failing],
        env=shared_server.env | {"KEY": daemons_own},
    )
    run = daemon.fire("job", {"n": "你好"})
    eventually(lambda: steps(daemon.run(run), "action"), "a step while the run goes on")
    assert daemon.run(run)["status"] == "running"
    (daemon.rules / "go").touch()
    done, failed = daemon.wait(run), daemon.wait(daemon.fire("failing"))

    assert (done["status"], done["summary"], done["attempts"], done["message"]) == (
        "succeeded",
        "你好",
        1,
        "",
    )
    assert (len(steps(done, "action")), len(steps(done, "check"))) == (3, 1)
    assert lines(daemon.rules / "key") == [secret]
    assert (failed["failure"], failed["attempts"]) == ("repairable", 1)

    def histories():
        found = [text for text in map(shared_server.history, shared_server.workflows()) if queue in text]
        return len(found) == 2 and "".join(found)

    history = eventually(histories)
    assert "env.KEY" in history and "[redacted]" in history
    assert secret not in history and daemons_own not in history


def test_a_run_waits_for_a_worker_without_holding_a_slot(daemon, shared_server, queue, start_worker):
    local = rule(None, "local", actions=[shell("true")])
    daemon.start(
        [rule(queue, actions=[shell("true")]), local], env=shared_server.env | {"REACTOR_LIMITS__RUNS": "1"}
    )
    run = daemon.fire("job")
    wait_for_message(daemon, run, f"reactor worker --queue {queue}")
    assert daemon.run(run)["status"] == "queued"
    assert f"reactor worker --queue {queue}" in daemon.cli("status", "job").stdout
    assert daemon.wait(daemon.fire("local"))["status"] == "succeeded"

    daemon.restart()
    start_worker(shared_server)
    done = daemon.wait(run)
    assert (done["status"], done["attempts"]) == ("succeeded", 1)


def test_cancel_and_time_out_end_the_workers_processes(daemon, shared_server, queue, start_worker):
    start_worker(shared_server)
    slow = rule(queue, "slow", actions=[gated("slow") | {"timeout": "1s"}], retries=0)
    daemon.start([rule(queue, actions=[gated("job")]), slow], env=shared_server.env)
    run = daemon.fire("job")
    process = process_in(daemon.rules)
    daemon.api("POST", f"runs/{run}/cancel")
    assert daemon.wait(run)["status"] == "cancelled"
    assert has_ended(process)

    late = daemon.fire("slow")
    pid = eventually(lambda: lines(daemon.rules / "pid"))[0]
    assert daemon.wait(late)["failure"] == "transient"
    assert not psutil.pid_exists(int(pid))

    (daemon.rules / "go").touch()
    daemon.api("POST", f"runs/{run}/retry")
    assert daemon.wait(run, "succeeded")["attempts"] == 2


def test_a_transient_failure_is_retried_once_and_temporal_adds_none(
    daemon, shared_server, queue, start_worker
):
    start_worker(shared_server)
    actions = [shell("echo first >> done"), shell("echo second >> done; exit 75")]
    daemon.start(rule(queue, actions=actions, on_failure=[shell("echo told >> done")]), env=shared_server.env)
    run = daemon.wait(daemon.fire("job"))
    assert (run["failure"], run["attempts"]) == ("transient", 2)
    assert lines(daemon.rules / "done") == ["first", "second", "second", "told"]


def test_what_cannot_travel_is_refused_with_the_fix(daemon, shared_server, queue, start_worker):
    start_worker(shared_server)
    workflows = {"write": [{"kind": "prompt", "text": "hello", "session": "diary"}]}
    talk = rule(queue, "talk", actions=[{"kind": "workflow", "name": "write"}])
    daemon.start(
        {"rules": [rule(queue, actions=[shell("wc -c")]), talk], "workflows": workflows},
        env=shared_server.env,
    )

    large = daemon.wait(daemon.fire("job", {"text": "the same line again\n" * 300_000}))
    assert large["status"] == "succeeded", large["message"]
    too_large = daemon.wait(daemon.fire("job", {"noise": random.Random(0).randbytes(2_200_000).hex()}))
    assert (too_large["failure"], too_large["attempts"]) == ("repairable", 1)
    assert "Temporal carries at most 2,000,000" in too_large["message"]

    refused = daemon.wait(daemon.fire("talk"))
    assert refused["reason"] == "preflight"
    assert 'the session "diary" cannot be reached from a worker' in refused["message"]


def test_a_worker_without_the_rules_folder_works_in_its_own(daemon, shared_server, queue, start_worker):
    worker = start_worker(shared_server)
    daemon.start(env=shared_server.env)
    elsewhere = daemon.folder / "only-on-the-daemon"
    (elsewhere / "repo").mkdir(parents=True)
    stated = rule(queue, "stated", workspace="repo", actions=[shell("true")])
    own_folder = rule(queue, "own-folder", workspace=".", actions=[shell("true")])
    rules = [rule(queue, actions=[shell("touch here")]), stated, own_folder]
    (elsewhere / "r.json").write_text(json.dumps(rules))
    assert daemon.cli("define", elsewhere / "r.json").returncode == 0
    elsewhere.rename(daemon.folder / "moved")

    assert daemon.wait(daemon.fire("job"))["status"] == "succeeded"
    assert (worker.home / "workspaces" / "job" / "here").exists()
    blocked = daemon.wait(daemon.fire("stated"))
    assert blocked["reason"] == "preflight" and f"{elsewhere}/repo does not exist" in blocked["message"]
    assert f"{elsewhere} does not exist" in daemon.wait(daemon.fire("own-folder"))["message"]


def test_a_worker_gets_each_item_and_judges_when(daemon, shared_server, queue, start_worker):
    start_worker(shared_server)
    is_big = {"field": "$.item", "op": "gt", "value": 1}
    actions = [{"kind": "log", "text": "{{ item }}"}, {"kind": "log", "text": "big", "when": is_big}]
    daemon.start(rule(queue, for_each="$", actions=actions), env=shared_server.env).hook("job", [1, 2])
    assert [run["summary"] for run in daemon.wait_runs("job", 2)] == ["1", "big"]
