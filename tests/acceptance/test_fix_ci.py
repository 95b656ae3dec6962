"""The example that repairs CI, with the daemon, a real Gitea and real tests."""

import hashlib
import hmac
import json
import shutil
import threading

import pytest

from tests.support.daemon import ROOT
from tests.support.gitea import Gitea
from tests.support.model import ScriptedModel, call, say

SECRET = "the-secret-of-the-hook"
CODE = "def add(a, b):\n    return a + b\n\n\ndef double(a):\n    return a * 2\n"
PROJECT = {
    "widget.py": CODE,
    "test_widget.py": "from widget import *\n\n\ndef test_all():\n    assert double(add(3, 4)) == 14\n",
}
BROKEN = {
    "sums": {"widget.py": CODE.replace("a + b", "a - b") + "# sums\n"},
    "doubles": {"widget.py": CODE.replace("a * 2", "a * 3") + "# doubles\n"},
}


def example_for_gitea():
    """The example, with Gitea's addresses, and with commands that need no package index."""
    text = (ROOT / "rules-examples/fix-ci.yaml").read_text()
    for written, replacement in {
        "enabled: false\n": "",
        "git@github.com:acme/widget.git": "{{ env.REPO }}",
        "pull_request: {": "pull_request: {kind: gitea, ",
        "uv sync": "mkdir .venv && touch .venv/ready",
        "uv run pytest -q": "test -e .venv/ready && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q",
    }.items():
        assert text.count(written) == 1
        text = text.replace(written, replacement)
    return text


def ci_fails(daemon, branch):
    run = {"conclusion": "failure", "head_branch": branch, "head_repository": {"full_name": "acme/widget"}}
    body = json.dumps({"workflow_run": run}).encode()
    signature = f"sha256={hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()}"
    reply = daemon.hook("fix-ci", body, {"X-Hub-Signature-256": signature}, token=None)
    assert reply.status == 202, reply.body
    return reply.json["runs"]


@pytest.mark.programs("gitea")
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_two_branches_fail_at_once_and_each_gets_its_own_pull_request(daemon):
    both_at_work = threading.Barrier(2, timeout=40)

    def agent(request):
        if request.turn == 0:
            return call("read_file", path="widget.py")
        branch, repair = ("sums", "s/a - b/a + b/") if "a - b" in request.text else ("doubles", "s/3/2/")
        if request.turn == 1:
            both_at_work.wait()
            return call("run_command", command=f"sed -i '{repair}' widget.py")
        return say(f"Repair the {branch}")

    with Gitea(daemon.folder / "gitea") as gitea, ScriptedModel(agent) as model:
        repo = gitea.create_repo("widget", PROJECT, branches=BROKEN)
        token = gitea.create_token("write:repository")
        secrets = {"REPO": repo.clone_url, "GITHUB_TOKEN": token, "HOOK_SECRET": SECRET}
        daemon.start(example_for_gitea(), env=model.env | secrets)
        runs = {branch: run for branch in BROKEN for run in ci_fails(daemon, branch)}
        for branch, run in runs.items():
            waiting = daemon.wait(run, "awaiting-approval", "failed", "blocked")
            assert waiting["status"] == "awaiting-approval", waiting
            assert f"-    return a {'- b' if branch == 'sums' else '* 3'}" in daemon.cli("diff", run).stdout
        assert repo.git("ls-remote", repo.clone_url, "reactor/*") == ""

        for run in runs.values():
            daemon.api("POST", f"runs/{run}/approve")
        done = {branch: daemon.wait(run) for branch, run in runs.items()}
        assert [run["status"] for run in done.values()] == ["succeeded"] * 2, done
        pulls = repo.pull_requests()
        assert sorted(pull.base for pull in pulls) == sorted(BROKEN)
        for pull in pulls:
            assert (pull.head, pull.url) == (f"reactor/{runs[pull.base]}", done[pull.base]["pull_request"])
            assert pull.title == f"Repair the {pull.base}" and "pytest -q" in pull.body
            assert repo.read(pull.head, "widget.py") == f"{CODE}# {pull.base}"
            assert (
                repo.git("--git-dir", str(repo.bare), "diff", "--name-only", pull.base, pull.head)
                == "widget.py"
            )
            assert ci_fails(daemon, pull.head) == []

    daemon.stop()
    stored = b"".join(path.read_bytes() for path in daemon.home.rglob("*") if path.is_file())
    for text in (stored.decode("latin-1"), daemon.log, *(request.text for request in model.requests)):
        assert gitea.token not in text and token not in text
