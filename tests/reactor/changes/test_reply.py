"""A reply goes on with a run's conversation and with its change, wherever that change is."""

import json

from tests.support.model import call, say

HAS_THREE = {"kind": "command", "run": "grep three a.txt"}


def reply(project, run, command, status="succeeded"):
    daemon = project.daemon
    daemon.model.script = lambda request: (
        say("Replied.") if request.messages[-1]["role"] == "tool" else call("run_command", command=command)
    )
    new = daemon.api("POST", f"runs/{run}/reply", {"text": f"Please {command}"})["id"]
    ended = daemon.wait(new, "awaiting-approval", "succeeded", "failed", "blocked")
    assert ended["status"] == status, ended["message"]
    assert run in ended["trace"][0]["text"] and new in daemon.run(run)["trace"][-1]["text"]
    return new


def test_a_kept_change_is_taken_over_and_checked_again_and_an_applied_one_is_built_on(project):
    failed = project.run("echo two >>a.txt", "failed", verify=HAS_THREE)
    still = reply(project, failed, "touch b.txt", "failed")
    assert project.text() == "one\n"
    applied = reply(project, still, "echo three >>a.txt")
    assert (project.text(), project.text("b.txt")) == ("one\ntwo\nthree\n", "")

    project.daemon.model.script = lambda request: say("Three lines.")
    shown = json.loads(project.daemon.cli("reply", applied, "How many?", "--wait", "--json").stdout)
    request = project.daemon.model.requests[-1]
    assert (shown["summary"], request.turn, len(request.prompts)) == ("Three lines.", 6, 4)
    assert request.prompts[0].startswith("Work.") and "was applied" in request.prompts[-1]


def test_a_change_in_review_is_superseded_and_a_published_one_keeps_its_branch(project):
    keys = {"workspace": {"repo": str(project.folder)}, "publish": {"branch": "fix/{{ run.id }}"}}
    first = project.run("echo two >>a.txt", "awaiting-approval", review=True, **keys)
    second = reply(project, first, "echo three >>a.txt", "awaiting-approval")
    assert project.daemon.run(first)["reason"] == "superseded"
    assert "already goes on" in project.refusal("POST", f"{first}/reply", {"text": "Again."})
    (warning,) = project.daemon.api("GET", f"runs/{first}/apply")["warnings"]
    assert warning.startswith("a later run has replaced this one")
    project.daemon.api("POST", f"runs/{second}/approve")
    branch = project.daemon.wait(second)["branch"]

    question = reply(project, second, "true")
    last = reply(project, question, "echo four >>a.txt", "awaiting-approval")
    project.daemon.api("POST", f"runs/{last}/approve")
    assert project.daemon.wait(last)["branch"] == branch
    assert project.git("branch", "--list", "fix/*") == branch
    assert project.git("show", f"{branch}:a.txt") == "one\ntwo\nthree\nfour"
    assert project.git("rev-list", "--count", f"main..{branch}") == "2"


def test_a_reply_to_a_prompt_repeats_only_the_actions_after_it(project):
    before = {"kind": "shell", "run": "echo once | tee -a a.txt"}
    after = {"kind": "log", "text": "{{ steps[0].output }}, {{ steps[1].output }}"}
    prompt = {"kind": "prompt", "text": "Look.", "session": "{{ event.id }}"}
    run = reply(project, project.run("true", goal=None, actions=[before, prompt, after]), "true")
    assert (project.daemon.run(run)["summary"], project.text()) == ("once, Replied.", "one\nonce\n")
    assert project.daemon.model.requests[-1].prompts.count("Look.") == 1

    plain = project.run("true", goal=None, actions=before)
    assert "no longer has an agent" in project.refusal("POST", f"{run}/reply", {"text": "More."})
    assert "no conversation" in project.refusal("POST", f"{plain}/reply", {"text": "More."})
