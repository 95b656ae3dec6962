"""`reactor diff`, and who may see a change."""

import shutil
import subprocess
import sys

import pytest

from tests.support.mcp import RawAgent, Refusal, over_http
from tests.support.terminal import Terminal


def test_a_pipe_gets_a_patch_that_git_applies_and_a_terminal_cannot_be_steered(project, tmp_path):
    daemon = project.daemon
    original = shutil.copytree(project.folder, tmp_path / "original")
    run = project.run(
        r"printf 'two\r\n\033[2J\n' > a.txt; printf 'caf\351\n' > latin.txt; printf '\0\1\2' > data.bin; "
        "seq 300000 > long.txt; chmod +x latin.txt"
    )
    command = [sys.executable, "-m", "reactor", "diff", run]
    patch = subprocess.run(command, env=daemon.env, capture_output=True, check=True).stdout
    project.git("-C", original, "apply", input=patch)
    subprocess.run(["diff", "-r", "-x", ".git", original, project.folder], check=True)
    assert daemon.api("GET", f"runs/{run}/diff")["encoding"] == "base64"

    screen = Terminal(daemon, "diff", run).end()
    assert "\x1b[31m-one\x1b[0m" in screen.raw and "\x1b" not in screen.text
    assert "+two\\r\n+\\x1b[2J\n" in screen.text and "+caf\\xe9\n" in screen.text

    assert daemon.api("GET", f"runs/{run}/diff?stat=true")["patch"] is None
    assert daemon.cli("diff", run, "--stat").stdout.splitlines()[:2] == [
        "changed  a.txt      +2 -1",
        "added    data.bin   binary or large",
    ]


def test_commits_and_the_changes_of_follow_ups_are_named(project):
    run = project.run(
        "echo two > a.txt; git -c user.name=A -c user.email=a@example.com commit -qam 'Say two'",
        on_success=[{"kind": "shell", "run": "echo x > b.txt"}],
    )
    shown = project.daemon.cli("diff", run)
    assert "+two" in shown.stdout and "b.txt" not in shown.stdout
    assert "Say two" in shown.stderr and f"reactor diff {run} --step on_success.0" in shown.stderr
    assert "b.txt" in project.daemon.api("GET", f"runs/{run}/diff?step=on_success.0")["patch"]
    assert "it has: work, on_success.0" in project.refusal("GET", f"{run}/diff?step=goal")


def test_a_run_without_a_change_says_why(project):
    def reason(run):
        return project.refusal("GET", f"{run}/diff")

    assert "nothing was changed" in reason(project.run("true"))
    assert "starts no agent" in reason(project.run("", goal=None, actions=[{"kind": "log", "text": "x"}]))
    in_place = {"path": str(project.folder), "in_place": True}
    assert "in_place" in reason(project.run("touch b.txt", workspace=in_place))
    run = project.run("touch c.txt")
    (kept,) = (project.daemon.home / "changes").glob(f"*-{run.removeprefix('run-')}")
    shutil.rmtree(kept)
    assert "was pruned" in reason(run)
    assert "yet: it is awaiting-approval" in reason(project.run("true", "awaiting-approval", risk="high"))


def test_an_agent_reads_only_its_own_diff_cut_and_without_secrets(project):
    daemon = project.daemon
    owners = project.run("echo private-words > private-name.txt", "awaiting-approval", review=True)
    raw = RawAgent(daemon, project.folder, "chat")
    with over_http(daemon, project.folder, "chat") as agent:
        with pytest.raises(Refusal, match="only the owner sees"):
            agent.reactor_diff(run=owners)
        assert "private-" not in str([agent.reactor_history(run=owners), raw.api("GET", f"runs/{owners}")])

        agent.reactor_define(name="own", source={"kind": "webhook"}, goal="Work.")
        project.agent_runs("printf '%s-line-of-key\\n' first second > a.txt; seq 20000 > b.txt")
        own = daemon.wait(agent.reactor_run(name="own")["id"], "succeeded")["id"]
        diff = agent.reactor_diff(run=own)
    assert diff["files"][1] == {"path": "b.txt", "status": "added", "added": 20000}
    for patch in (diff["patch"], raw.api("GET", f"runs/{own}/diff?readable=false")["patch"]):
        assert "+[redacted]" in patch and "line-of-key" not in patch
        assert "characters is left out" in patch and len(patch) < 10_000
    assert "+first-line-of-key" in daemon.api("GET", f"runs/{own}/diff")["patch"]
    with pytest.raises(Refusal, match="only the owner"):
        raw.api("POST", f"runs/{own}/undo")


def test_the_widgets_key_sees_nothing_of_a_change(project):
    daemon = project.daemon
    run = project.run(
        "mkdir -p .github/workflows; echo private-words > .github/workflows/private-name.yml",
        "awaiting-approval",
    )
    key = {"Authorization": f"Bearer {daemon.api('GET', 'widget')['key']}"}
    steps = daemon.request("GET", f"/api/widget/runs/{run}", headers=key).json
    assert steps[-1]["text"] == "the change waits for the owner's review"
    assert "private-" not in str([step for step in steps if step["kind"] not in ("model", "tool")])
    for path in (f"runs/{run}", f"runs/{run}/diff"):
        assert daemon.request("GET", f"/api/{path}", headers=key).status == 403
