"""`reactor apply` and `reactor undo`, for runs that have ended."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import Daemon, eventually
from tests.support.http_server import HttpServer, Response
from tests.support.model import say
from tests.support.terminal import Terminal

FAILS = {"verify": [{"kind": "command", "run": "false"}], "agent": {"repair": 0}}


def owners_steps(daemon, run):
    return [step["text"] for step in daemon.run(run)["trace"] if step["text"].startswith("the owner")]


def test_an_unverified_change_is_applied_only_on_the_owners_word(project):
    daemon = project.daemon
    run = project.run("echo two > a.txt", "failed", **FAILS)
    assert "never applied" in project.refusal("POST", f"{run}/undo")
    refused = daemon.cli("apply", run, input="y\n")
    assert refused.returncode == 1 and "add --yes" in refused.stderr
    screen = Terminal(daemon, "apply", run).expect("[y/N]")
    assert "a.txt  +1 -1" in screen.text and "has not passed the rule's checks" in screen.text
    assert screen.type("n").end().code == 1 and project.text() == "one\n"

    assert Terminal(daemon, "apply", run).expect("[y/N]").type("y").end().code == 0
    assert project.text() == "two\n" and daemon.run(run)["change_state"] == "applied"
    assert "applied already" in project.refusal("POST", f"{run}/apply")

    daemon.wait(daemon.api("POST", f"runs/{run}/retry")["id"])
    (step,) = owners_steps(daemon, run)
    assert step.endswith("although it has not passed the rule's checks")


def test_a_change_that_failed_its_checks_still_marks_its_protected_files(project):
    run = project.run("echo two > a.txt; echo pass > test_a.py", "failed", **FAILS)
    files = project.daemon.api("GET", f"runs/{run}/apply")["files"]
    assert {file["path"]: file["protected"] for file in files} == {"a.txt": False, "test_a.py": True}


@pytest.mark.parametrize(("on_success", "listed"), [(None, False), ([{"kind": "log", "text": "Hi."}], True)])
def test_a_failed_run_that_was_applied_needs_its_owner_only_for_follow_ups(project, on_success, listed):
    run = project.run("echo two > a.txt", "failed", on_success=on_success, **FAILS)
    assert f"{run} failed" in project.daemon.cli("status").stderr
    project.daemon.api("POST", f"runs/{run}/apply")
    assert (f"{run} failed" in project.daemon.cli("status").stderr) is listed


def test_an_apply_takes_only_what_was_shown(project):
    run = project.run("echo two > a.txt", "failed", **FAILS)
    shown = {"fingerprint": project.daemon.api("GET", f"runs/{run}/apply")["fingerprint"]}
    project.agent_runs("echo three > a.txt")
    project.daemon.wait(project.daemon.api("POST", f"runs/{run}/retry")["id"])
    assert "not as shown" in project.refusal("POST", f"{run}/apply", shown)
    assert project.text() == "one\n"


def test_undo_loses_no_later_edit_and_of_many_at_once_one_is_done(project):
    daemon = project.daemon
    run = project.run("echo two > a.txt; echo new > b.txt")
    (project.folder / "a.txt").write_text("mine\n")
    refused = daemon.cli("undo", run, "--yes")
    assert refused.returncode == 1 and "nothing was undone, since a.txt" in refused.stderr
    assert (project.text(), project.text("b.txt")) == ("mine\n", "new\n")

    (project.folder / "a.txt").write_text("two\n")
    for action, status in (("undo", ""), ("apply", "M a.txt\n?? b.txt")):
        with ThreadPoolExecutor(4) as pool:
            replies = pool.map(daemon.request, ["POST"] * 4, [f"/api/runs/{run}/{action}"] * 4)
        assert sorted(reply.status for reply in replies) == [200, 409, 409, 409]
        assert project.git("status", "--short") == status
    assert [text.split()[2] for text in owners_steps(daemon, run)] == ["undid", "applied"]


def test_nothing_is_applied_under_a_run_that_is_at_work(project):
    daemon, gate = project.daemon, threading.Event()
    first, second = (project.run(f"echo two > {name}", "failed", **FAILS) for name in ("a.txt", "b.txt"))
    asked = len(daemon.model.requests)
    daemon.model.script = [say("Done.").after(gate)]
    daemon.api("POST", f"runs/{second}/retry")
    eventually(lambda: len(daemon.model.requests) > asked)
    assert "is still running" in project.refusal("POST", f"{second}/apply")
    assert f"{second} is at work" in project.refusal("POST", f"{first}/apply")
    gate.set()
    daemon.wait(second)
    assert daemon.api("POST", f"runs/{first}/apply")["change_state"] == "applied"


def test_the_kept_change_of_a_repo_is_published_by_the_rule_as_it_is_now(project):
    daemon, repo = project.daemon, {"repo": str(project.folder)}
    run = project.run("echo two > a.txt", workspace=repo)
    assert "has no `publish`" in project.refusal("POST", f"{run}/apply")
    project.define(workspace=repo, publish={"branch": "fix/{{ event.id }}"})
    branch = f"fix/{daemon.run(run)['event_id']}"
    assert f"Published to the branch {branch}" in daemon.cli("apply", run, "--yes").stdout
    assert project.git("show", f"{branch}:a.txt") == "two"
    assert (daemon.run(run)["change_state"], daemon.run(run)["branch"]) == ("published", branch)
    assert "revert it there" in project.refusal("POST", f"{run}/undo")


def test_a_branch_whose_pull_request_was_refused_is_called_pushed(project):
    with HttpServer(Response(403)) as forge:
        request = {"kind": "gitea", "api_url": forge.url, "token": "a-token"}
        project.define(workspace={"repo": str(project.folder)}, publish={"pull_request": request})
        project.agent_runs("echo two > a.txt")
        shown = project.daemon.cli("run", project.rule, "--wait")
    branch = project.git("branch", "--list", "reactor/*")
    assert f"is pushed to the branch {branch}, but has no pull request yet" in shown.stdout
    assert "reactor retry" in shown.stderr


def test_a_backup_carries_the_changes_and_not_the_copies(project, tmp_path):
    run = project.run("echo two > a.txt")
    restored = Daemon(tmp_path / "restored")
    assert project.daemon.cli("backup", restored.home).returncode == 0
    assert [each.name for each in restored.home.iterdir() if each.is_dir()] == ["changes"]
    assert not any(each.stat().st_mode & 0o077 for each in restored.home.rglob("*"))
    try:
        restored.start().api("POST", f"runs/{run}/undo")
    finally:
        restored.stop()
    assert project.text() == "one\n"
