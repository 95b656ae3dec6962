"""`risk: high` and `sandbox: off` on one action, with the real daemon."""

import shutil

import pytest

import reactor
from tests.support.daemon import Daemon, eventually
from tests.support.hook_rules import IS_DOWN, WAIT_FOR_GO, hook_rule
from tests.support.model import ScriptedModel, call, each_conversation, say

ASKING = ("awaiting-approval", "succeeded", "failed", "blocked")


def shell(run, **keys):
    return {"kind": "shell", "run": run, **keys}


def risky(run, **keys):
    return shell(run, risk="high", **keys)


RULES = [
    hook_rule(
        name="steps",
        actions=[
            shell("echo first >> steps; echo db-7"),
            risky("echo skipped >> steps", when={"field": "$.payload.n", "op": "exists"}),
            risky("echo {{ steps[0].output }} >> steps", env={"KEY": "{{ env.DB_PASSWORD }}"}),
            {"kind": "workflow", "name": "inner", "risk": "high"},
        ],
    ),
    hook_rule(name="again", actions=[risky("echo try >> again; exit 75")], retry_delay=0),
    hook_rule(
        name="edge",
        conditions=IS_DOWN,
        trigger="edge",
        actions=[shell(f"touch begun; {WAIT_FOR_GO}"), risky("touch restarted")],
    ),
    hook_rule(
        name="reviewed",
        review=True,
        actions=[{"kind": "prompt", "text": "Write."}, risky("ls > listed", sandbox="off")],
    ),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("approval"))
    with ScriptedModel(each_conversation(call("write_file", path="new", content="x"), say("Done."))) as model:
        rules = {"rules": RULES, "workflows": {"inner": [risky("echo inner >> steps")]}}
        yield daemon.start(rules, env={"DB_PASSWORD": "very-secret-1", **model.env})
    daemon.kill()
    assert "Traceback" not in daemon.log, daemon.log[-6000:]


def approve(daemon, run):
    daemon.api("POST", f"runs/{run}/approve")
    return daemon.wait(run, *ASKING)


def asked(run):
    return [entry["position"] for entry in run["approval"]["work"]]


def test_each_action_asks_once_with_its_real_values_also_across_a_crash(shared):
    waiting = shared.wait(run := shared.fire("steps"), *ASKING)
    assert [entry["text"] for entry in waiting["approval"]["work"]] == ["echo db-7 >> steps"]
    assert "very-secret-1" not in str(waiting) and (shared.work / "steps").read_text() == "first\n"
    shared.restart()
    assert asked(approve(shared, run)) == ["actions.3", "actions.3.0"]
    assert asked(approve(shared, run)) == ["actions.3.0"]
    assert approve(shared, run)["status"] == "succeeded"
    assert (shared.work / "steps").read_text().split() == ["first", "db-7", "inner"]


def test_no_retry_runs_the_action_unasked(shared):
    shared.wait(run := shared.fire("again"), *ASKING)
    assert asked(approve(shared, run)) == ["actions.0"]
    shared.api("POST", f"runs/{run}/reject")
    shared.api("POST", f"runs/{run}/retry")
    assert asked(shared.wait(run, *ASKING)) == ["actions.0"]
    assert (shared.work / "again").read_text() == "try\n"


def test_the_end_of_the_match_withdraws_the_question_also_before_it_is_asked(shared):
    early = shared.fire("edge", {"up": False})
    eventually((shared.work / "begun").exists)
    shared.hook("edge", {"up": True})
    (shared.work / "go").touch()
    assert shared.wait(early, *ASKING)["reason"] == "withdrawn"
    assert asked(shared.wait(late := shared.fire("edge", {"up": False}), *ASKING)) == ["actions.1"]
    shared.hook("edge", {"up": True})
    assert shared.wait(late)["reason"] == "withdrawn"
    assert not (shared.work / "restarted").exists()


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_command_outside_the_sandbox_sees_the_real_folder_and_approves_no_change(shared):
    waiting = shared.wait(run := shared.fire("reviewed"), *ASKING)
    assert waiting["approval"]["work"][0]["sandbox"] is False
    (review,) = approve(shared, run)["approval"]["calls"]
    assert [file["path"] for file in review["arguments"]["files"]] == ["new"]
    assert "new" not in (shared.work / "listed").read_text().split()
    assert approve(shared, run)["status"] == "succeeded" and (shared.work / "new").exists()


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"on_success": [shell("true", sandbox="off")]}, 'add "risk: high"'),
        ({"on_success": [risky("true", sandbox="off", network=False)]}, 'remove "network"'),
        ({"setup": [risky("true")]}, 'put "risk: high" on the rule'),
    ],
)
def test_what_would_not_hold_is_a_mistake(keys, fix):
    with pytest.raises(reactor.ReactorError, match=fix):
        reactor.try_rule({"name": "r", "source": {"kind": "webhook"}, "goal": "Go.", **keys}, {})
