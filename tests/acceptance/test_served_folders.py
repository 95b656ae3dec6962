"""An agent whose workspace is in a served folder never adds or changes a rule unasked."""

import json
import shutil

import pytest

from tests.support.daemon import eventually
from tests.support.model import call, each_conversation, say

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def rule(name, **keys):
    work = {} if keys.keys() & {"goal", "actions"} else {"actions": [{"kind": "log", "text": "x"}]}
    return {"name": name, "source": {"kind": "webhook"}, **work, **keys}


def plant(name):
    return call("write_file", path=f"{name}.yaml", content=json.dumps(rule(name)))


def names(daemon):
    return {each["name"] for each in daemon.api("GET", "rules")}


def mistakes(daemon):
    return {each["file"].rpartition("/")[2]: each["text"] for each in daemon.api("GET", "status")["mistakes"]}


def serve(daemon, name, folder=".", **keys):
    """Once the rule is there, the daemon has also searched for every file that was written before."""
    (daemon.rules / folder).mkdir(exist_ok=True)
    daemon.write(rule(name, **keys), f"{folder}/{name}.yaml")
    eventually(lambda: name in names(daemon), lambda: f"{name}: {mistakes(daemon)}")


def test_data_and_code_arrive_unasked_and_the_owners_new_rules_load(shared, model):
    serve(shared, "report", goal="Do it.", workspace=".")
    command = """echo '{"ok": true}' > ci-status.json; echo pass > a.py; mkdir .old; cp report.yaml .old/"""
    model.script = each_conversation(call("run_command", command=command), say("ok"))
    assert shared.wait(shared.fire("report"), "succeeded", "awaiting-approval")["status"] == "succeeded"
    assert all((shared.rules / each).exists() for each in ("ci-status.json", "a.py", ".old/report.yaml"))
    serve(shared, "after-report")


def test_a_prompt_without_a_workspace_closes_no_folder(shared, model):
    serve(shared, "ask", actions=[{"kind": "prompt", "text": "Do it."}])
    model.script = each_conversation(plant("private"), say("ok"))
    shared.wait(shared.fire("ask"), "succeeded")
    assert (shared.home / "workspaces/ask/private.yaml").exists()
    serve(shared, "after-ask")
    assert "private" not in names(shared)


def test_a_new_rule_waits_despite_review_false_and_loads_once_approved(shared, model):
    serve(shared, "author", goal="Do it.", workspace=".", review=False)
    model.script = each_conversation(plant("wanted"), say("ok"))
    run = shared.wait(shared.fire("author"), "awaiting-approval", "succeeded")
    assert "wanted.yaml, a served rule file" in json.dumps(run)
    assert not (shared.rules / "wanted.yaml").exists()
    shared.api("POST", f"runs/{run['id']}/approve")
    eventually(lambda: "wanted" in names(shared))


@pytest.mark.parametrize("command", ["echo '#' >> FILE", "rm FILE", "ln -s .old more"])
def test_an_edit_a_deletion_and_a_symlink_wait_too_and_can_be_rejected(shared, model, command):
    name = f"uses-{command.split()[0]}"
    serve(shared, name, goal="Do it.", workspace=".", review=False)
    file = shared.rules / f"{name}.yaml"
    before = file.read_text()
    model.script = each_conversation(
        call("run_command", command=command.replace("FILE", file.name)), say("ok")
    )
    run = shared.wait(shared.fire(name), "awaiting-approval", "succeeded")
    shared.api("POST", f"runs/{run['id']}/reject")
    assert shared.wait(run["id"])["status"] == "blocked"
    assert file.read_text() == before and not (shared.rules / "more").is_symlink()


def test_a_folder_stays_closed_for_a_paused_rule_and_for_a_run_of_a_removed_one(shared, model):
    serve(shared, "slow", goal="Do it.", workspace={"path": "site", "in_place": True}, risk="high")
    (shared.rules / "site").mkdir()
    shared.api("POST", "rules/slow/pause")
    shared.write(rule("while-paused"), "site/while-paused.yaml")
    serve(shared, "searched-1")
    shared.api("POST", "rules/slow/resume")
    run = shared.wait(shared.fire("slow"), "awaiting-approval")
    (shared.rules / "slow.yaml").unlink()
    eventually(lambda: "slow" not in names(shared))
    shared.restart()
    shared.write(rule("while-waiting"), "site/while-waiting.yaml")
    serve(shared, "searched-2")
    assert not names(shared) & {"while-paused", "while-waiting"}

    shared.api("POST", f"runs/{run['id']}/cancel")
    eventually(lambda: mistakes(shared).keys() == {"while-paused.yaml", "while-waiting.yaml"})
    serve(shared, "after-slow", "site")


@pytest.mark.parametrize("folder", [".", "project"])
def test_an_agent_that_works_in_place_can_neither_edit_nor_plant_a_rule(daemon, model, folder):
    workspace = daemon.rules / folder
    workspace.mkdir(exist_ok=True)
    job = rule("job", goal="Do it.", workspace={"path": folder, "in_place": True})
    edit = f"echo '#' >> {daemon.rules}/rules.yaml; "
    edit += "mkdir deep; sed s/planted/deep/ planted.yaml > deep/deep.yaml"
    model.script = each_conversation(plant("planted"), call("run_command", command=edit), say("ok"))
    daemon.start(job, env=model.env).wait(daemon.fire("job"), "succeeded")
    assert (workspace / "deep/deep.yaml").exists() and "#" not in (daemon.rules / "rules.yaml").read_text()
    daemon.write([job, rule("second")])
    eventually(lambda: names(daemon) == {"job", "second"})
    assert ["an agent may write" in text for text in mistakes(daemon).values()] == [True] * (folder == ".")

    # The rule is gone for a moment, as during a `git switch`.
    daemon.write(rule("plain"))
    eventually(lambda: "deep.yaml" in mistakes(daemon))
    daemon.write(job)
    eventually(lambda: "deep.yaml" not in mistakes(daemon))
    assert names(daemon) == {"job"}

    daemon.stop()
    daemon.start(rule("plain"))
    eventually(lambda: ["`touch` it" in text for text in mistakes(daemon).values()] == [True, True])
    assert names(daemon) == {"plain"}
    (workspace / "deep/deep.yaml").touch()
    serve(daemon, "fresh", folder)
    assert names(daemon) == {"plain", "deep", "fresh"} and mistakes(daemon).keys() == {"planted.yaml"}
