"""How a review, and the keys about a change, show to the owner."""

import json

from tests.support.daemon import eventually
from tests.support.terminal import Terminal


def test_a_review_is_worded_as_one_and_apply_approves_the_question_that_was_shown(project):
    daemon = project.daemon
    run = project.run("seq 9000 > a.txt", "awaiting-approval", review=True)
    words = "1 file (+9,000 -1), because the rule has review: true"
    assert words in daemon.api("GET", f"rules/{project.rule}/explain")["answer"]
    assert words in " ".join(daemon.cli("status", project.rule).stdout.split())
    notices = eventually(
        lambda: [each.json for each in daemon.inbox.requests if "+9,000 -1" in each.json["message"]]
    )
    text = notices[0]["message"]
    assert (
        f"reactor diff {run}" in text and "review: true" in text and "│ Done." in text and "│ +1" not in text
    )
    trace = daemon.cli("trace", run).stdout
    assert "waits for your review of the change" in trace and "tool call" not in trace
    assert all(f"│ +{line}\n" in trace for line in (1, 4500, 9000))

    assert "waits for an answer" in project.refusal("POST", f"{run}/undo")
    assert "moved on" in project.refusal("POST", f"{run}/apply", {"expires_at": "2020-01-01T00:00:00Z"})
    assert Terminal(daemon, "apply", run).expect("Apply it?").type("y").end().code == 0
    assert daemon.wait(run, "succeeded")["changes"][0]["added"] == 9000


def test_a_review_names_the_folder_apart_from_the_branches_and_tags(project):
    run = project.run("git tag v1; echo two > a.txt", "awaiting-approval", review=True)
    expected = f"It would apply this to {project.folder}: 1 file (+1 -1), new tag v1."
    assert expected in project.daemon.cli("trace", run).stdout


def test_diff_shows_the_follow_ups_change_while_that_is_in_review(project):
    follow_up = [{"kind": "shell", "run": "echo x > .envrc"}]
    run = project.run("echo two > a.txt", "awaiting-approval", on_success=follow_up)
    diff = project.daemon.api("GET", f"runs/{run}/diff")
    assert (diff["step"], diff["other_changes"][0]["state"]) == ("on_success.0", "applied")
    project.daemon.api("POST", f"runs/{run}/reject")
    sensitive, rejected = project.daemon.api("GET", f"runs/{run}/apply")["warnings"]
    assert ".envrc" in sensitive and rejected == "you rejected this run"


def test_every_key_shows_and_the_password_of_a_repo_does_not(project):
    daemon, name = project.daemon, project.rule
    run = project.run(
        "true",
        "awaiting-approval",
        risk="high",
        workspace={"repo": "http://me:pass-word@127.0.0.1:1/app.git", "ref": "release"},
        setup=[{"kind": "shell", "run": "make deps", "network": True}],
        protect=["spec/**"],
        verify=[{"kind": "command", "run": "true"}],
        review=True,
        publish={"branch": "fixes"},
    )
    status = daemon.api("GET", f"rules/{name}")
    assert status["workspace"] == "http://127.0.0.1:1/app.git"
    views = (
        status["words"],
        daemon.api("GET", f"rules/{name}/explain")["evidence"],
        daemon.api("POST", "dry-run", {"name": name})["work"],
        daemon.run(run)["approval"],
    )
    for text in map(json.dumps, views):
        expected = ("app.git at release", "make deps", "spec/**", "your review", "branch fixes")
        assert [each for each in expected if each not in text] == []
        assert "pass-word" not in text
    shown = daemon.cli("test", name).stdout
    assert "network: true" in shown and str(daemon.home / "workspaces") not in shown


def test_a_prompt_rule_without_a_workspace_shows_its_private_folder(project):
    project.define(workspace=None, goal=None, actions=[{"kind": "prompt", "text": "Work."}])
    shown = project.daemon.api("GET", f"rules/{project.rule}")["workspace"]
    assert shown == str(project.daemon.home / "workspaces" / project.rule)
