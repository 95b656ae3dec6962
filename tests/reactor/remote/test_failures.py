"""The worker, the daemon and the server die in turn."""

import signal

import pytest

from tests.support.daemon import eventually
from tests.support.model import ScriptedModel, call, hang, say
from tests.support.remote import (
    gated,
    has_ended,
    lines,
    process_in,
    rule,
    shell,
    steps,
    wait_for_message,
    with_pickup_timeout,
)

THREE_STEPS = [shell("echo first >> done"), gated("second"), shell("echo third >> done")]


def test_a_dead_workers_runs_go_to_another_from_the_unfinished_action(
    daemon, shared_server, queue, start_worker
):
    with ScriptedModel([call("read_file", path="x").using(100, 10), hang(), say("ok").using(7, 3)]) as model:
        first = start_worker(shared_server, env=model.env)
        rules = [
            rule(queue, actions=THREE_STEPS),
            rule(queue, "goal", goal="work", agent={"sandbox": "off"}),
            rule(queue, "risky", actions=[shell("touch began; sleep 600")], risk="high"),
            rule(
                queue,
                "once",
                actions=[shell("touch too; sleep 600")],
                retries=0,
                on_failure=[shell("touch told")],
            ),
        ]
        daemon.start(rules, env=shared_server.env)
        job, goal, risky, once = (daemon.fire(each["name"]) for each in rules)
        daemon.api("POST", f"runs/{risky}/approve")
        process = process_in(daemon.rules)
        eventually(
            lambda: len(model.requests) == 2 and all((daemon.rules / f).exists() for f in ("began", "too"))
        )
        first.kill()
        start_worker(shared_server, env=model.env)
        eventually(lambda: has_ended(process))
        (daemon.rules / "go").touch()

        done = daemon.wait(job)
        assert (done["status"], done["attempts"]) == ("succeeded", 2)
        assert "the worker stopped" in steps(done, "retry")[0]
        assert lines(daemon.rules / "done") == ["first", "second", "second", "third"]

        # The request that was in flight costs its whole reservation, and the rest of the allowance returns.
        done = daemon.wait(goal)
        assert (done["status"], done["attempts"]) == ("succeeded", 1)
        assert model.requests[2].tool_results == model.requests[1].tool_results != []
        entries = daemon.api("GET", f"runs/{goal}/transcript")["entries"]
        assert [entry["text"] for entry in entries if entry["kind"] == "reply"] == ["", "ok"]
        assert 120 + model.requests[1].max_tokens < done["tokens"] < 50_000

        assert daemon.wait(risky, "awaiting-approval")["attempts"] == 1
        assert daemon.wait(once)["failure"] == "transient"
        assert (daemon.rules / "told").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_restarted_daemon_finds_its_run_and_repeats_nothing(
    daemon, shared_server, queue, start_worker, how
):
    start_worker(shared_server)
    daemon.start(rule(queue, actions=THREE_STEPS), env=shared_server.env)
    run = daemon.fire("job")
    process = process_in(daemon.rules)
    eventually(lambda: steps(daemon.run(run), "action"))
    daemon.api("POST", "rules/job/pause")
    assert daemon.stop(how) == (0 if how is signal.SIGTERM else -how)
    assert not has_ended(process)
    (daemon.rules / "go").touch()
    eventually(lambda: "third" in lines(daemon.rules / "done"), "the worker to go on alone")

    done = daemon.start().wait(run)
    assert (done["status"], done["attempts"]) == ("succeeded", 1)
    assert lines(daemon.rules / "done") == ["first", "second", "third"]
    assert len(steps(done, "action")) == 3


def test_without_the_server_a_worker_stops_and_runs_wait(daemon, own_server, queue, start_worker):
    worker = start_worker(own_server)
    rules = [
        rule(queue, actions=THREE_STEPS),
        rule(queue, "unwanted", actions=[shell("echo ran >> unwanted; sleep 600")]),
        rule(None, "local", actions=[shell("true")]),
    ]
    daemon.start(rules, env=own_server.env | {"REACTOR_LIMITS__RUNS": "2"})
    run, unwanted = daemon.fire("job"), daemon.fire("unwanted")
    wait_for_message(daemon, run, f"Temporal at {own_server.address}")
    own_server.start()
    process = process_in(daemon.rules)
    eventually(lambda: lines(daemon.rules / "unwanted"))

    own_server.kill()
    eventually(lambda: has_ended(process), lambda: f"the worker to stop its run:\n{worker.log}")
    wait_for_message(daemon, run, "waits for the server")
    assert daemon.wait(daemon.fire("local"))["status"] == "succeeded"
    daemon.api("POST", f"runs/{unwanted}/cancel")
    assert daemon.wait(unwanted)["status"] == "cancelled"

    (daemon.rules / "go").touch()
    own_server.start()
    done = daemon.wait(run)
    assert (done["status"], done["attempts"]) == ("succeeded", 2)
    assert lines(daemon.rules / "done") == ["first", "second", "second", "third"]
    assert lines(daemon.rules / "unwanted") == ["ran"]


def test_a_run_that_no_worker_takes_gives_back_its_slot_and_tokens(
    daemon, shared_server, queue, start_worker
):
    with ScriptedModel([say("ok").using(7, 3)]) as model:
        gone = start_worker(shared_server, env=model.env)
        goal = {"goal": "work", "agent": {"sandbox": "off"}}
        daemon.start(
            [rule(queue, **goal), rule(queue, "probe", actions=[shell("true")]), rule(None, "local", **goal)],
            env=shared_server.env
            | model.env
            | with_pickup_timeout(daemon, 3)
            | {"REACTOR_LIMITS__AGENTS": "1"},
        )
        daemon.wait(daemon.fire("probe"))
        gone.kill()
        run = daemon.fire("job")
        wait_for_message(daemon, run, "waits for a free worker")
        assert daemon.wait(daemon.fire("local"))["status"] == "succeeded"
        assert daemon.wait(run, "queued")["tokens"] == 0

        start_worker(shared_server, env=model.env)
        done = daemon.wait(run)
        assert (done["status"], done["attempts"], done["tokens"]) == ("succeeded", 1, 10)


def test_a_worker_that_is_told_to_stop_hands_back_what_it_cannot_finish(
    daemon, shared_server, queue, start_worker
):
    worker = start_worker(shared_server, env={"REACTOR_DRAIN_TIME": "200ms"})
    daemon.start(rule(queue, actions=THREE_STEPS, retries=0), env=shared_server.env)
    run = daemon.fire("job")
    process = process_in(daemon.rules)
    assert worker.stop() == 0
    assert has_ended(process)
    assert daemon.wait(run)["failure"] == "transient"
