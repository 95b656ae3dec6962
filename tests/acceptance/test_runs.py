"""Failure, retry, cancelling and stopping."""

import signal

import psutil

from tests.support.daemon import eventually
from tests.support.hook_rules import hook_rule
from tests.support.http_server import HttpServer, Response


def job(*commands, **keys):
    actions = [{"kind": "shell", "run": run} for run in commands]
    return {"name": "job", "source": {"kind": "webhook"}, "workspace": "../work", "actions": actions, **keys}


def lines(path):
    return path.read_text().split() if path.exists() else []


def gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_transient_failure_is_retried_once_from_the_unfinished_action_with_the_same_key(daemon):
    with HttpServer(Response(503), Response()) as sink:
        rule = job("echo x >> first", retry_delay="10ms")
        rule["actions"].append({"kind": "webhook", "url": sink.url})
        run = daemon.start(rule).wait(daemon.fire("job"))
        assert (run["status"], run["attempts"], run["message"]) == ("succeeded", 2, "")
        assert "retry" in [step["kind"] for step in run["trace"]]
        assert lines(daemon.work / "first") == ["x"]
        assert len({request.headers["idempotency-key"] for request in sink.requests}) == 1


def test_on_failure_runs_once_after_the_last_attempt(daemon):
    alarm = [{"kind": "shell", "run": "echo {{ run.failure }} >> alarm"}]
    run = daemon.start(job("exit 75", retry_delay=0, on_failure=alarm)).wait(daemon.fire("job"))
    assert (run["status"], run["failure"], run["attempts"]) == ("failed", "transient", 2)
    assert lines(daemon.work / "alarm") == ["transient"]


def test_a_failed_run_stays_failed_until_it_is_retried_with_its_own_event_and_the_mended_rule(daemon):
    alarm = [{"kind": "shell", "run": "echo x >> alarm"}]
    daemon.start(job("echo x >> first", "exit 1", on_failure=alarm))
    run = daemon.wait(daemon.fire("job", {"version": "B"}))
    assert (run["status"], run["failure"], run["attempts"]) == ("failed", "repairable", 1)
    daemon.kill()
    daemon.start(job("echo x >> first", "echo {{ payload.version }}", on_failure=alarm))
    daemon.api("POST", f"runs/{run['id']}/retry")
    assert daemon.wait(run["id"])["summary"] == "B"
    assert lines(daemon.work / "first") == lines(daemon.work / "alarm") == ["x"]
    assert daemon.request("POST", f"/api/runs/{run['id']}/retry").status == 409


def test_a_run_that_is_killed_again_and_again_gets_two_attempts_and_then_on_failure(daemon):
    alarm = [{"kind": "shell", "run": "echo x >> alarm"}]
    run = daemon.start(job("echo $$ >> pids; exec sleep 600", on_failure=alarm)).fire("job")
    for attempt in (1, 2):
        eventually(lambda attempt=attempt: len(lines(daemon.work / "pids")) == attempt)
        daemon.restart()
        assert gone(int(lines(daemon.work / "pids")[attempt - 1]))
    ended = daemon.wait(run)
    for _ in range(3):
        daemon.restart()
    assert (ended["status"], ended["failure"], ended["attempts"]) == ("failed", "transient", 2)
    assert (len(daemon.runs()), len(lines(daemon.work / "pids")), lines(daemon.work / "alarm")) == (
        1,
        2,
        ["x"],
    )


def test_cancel_answers_once_the_processes_are_gone(daemon):
    daemon.start(job("sleep 600 & echo $! > pid; wait"))
    running, queued = daemon.fire("job"), daemon.fire("job")
    (pid,) = eventually(lambda: lines(daemon.work / "pid"))
    for run in (queued, running):
        assert daemon.api("POST", f"runs/{run}/cancel")["status"] == "cancelled"
    assert gone(int(pid))


def test_sigterm_lets_a_short_run_finish_and_keeps_the_queue(daemon):
    daemon.start(job("touch began; sleep 0.5; echo x >> done"), cold=True)
    first, second = daemon.fire("job"), daemon.fire("job")
    eventually((daemon.work / "began").exists)
    assert daemon.stop() == 0
    assert lines(daemon.work / "done")
    daemon.start()
    assert [daemon.wait(run, "succeeded")["attempts"] for run in (first, second)] == [1, 1]


def test_sigterm_waits_only_for_the_drain_time_and_the_run_resumes(daemon):
    rule = job("echo x >> first", "[ -e pid ] || { echo $$ > pid; exec sleep 600; }")
    run = daemon.start(rule, env={"REACTOR_DRAIN_TIME": "200ms"}, cold=True).fire("job")
    (pid,) = eventually(lambda: lines(daemon.work / "pid"))
    assert daemon.stop(signal.SIGTERM) == 0
    assert gone(int(pid))
    assert daemon.start().wait(run, "succeeded")["attempts"] == 2
    assert lines(daemon.work / "first") == ["x"]


def test_a_long_queue_runs_from_disk_with_the_right_events(daemon):
    rule = job("while [ ! -e go ]; do sleep 0.02; done; echo {{ previous.n }}-{{ payload.n }}")
    rule["conditions"] = [{"field": "$.n", "op": "changed"}]
    daemon.start(rule).hook("job", {"n": 0})
    runs = [daemon.fire("job", {"n": n, "pad": "x" * 900_000}) for n in range(1, 6)]
    (daemon.work / "go").touch()
    assert [daemon.wait(run)["summary"] for run in runs] == ["0-1", "1-2", "2-3", "3-4", "4-5"]


def test_the_last_run_of_a_budget_gets_one_retry_and_then_its_on_failure(daemon):
    told = [{"kind": "shell", "run": "touch told"}]
    guards = {"budget": {"runs_per_day": 1}}
    daemon.start(hook_rule("exit 75", retries=5, retry_delay="10ms", on_failure=told, guards=guards))
    run = daemon.wait(daemon.fire("job"))
    assert (run["status"], run["attempts"], (daemon.work / "told").exists()) == ("failed", 2, True)


def test_a_manual_run_knows_its_key(daemon):
    daemon.start(hook_rule(text="{{ key }}", key="$.host"))
    run = daemon.wait(daemon.api("POST", "rules/job/run", {"payload": {"host": "a"}})["id"])
    assert (run["message"], run["summary"]) == ("", "a")
