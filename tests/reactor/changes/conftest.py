import subprocess
from itertools import count

import pytest

from tests.support.daemon import Daemon
from tests.support.http_server import HttpServer
from tests.support.model import ScriptedModel, call, each_conversation, say

_numbers = count()


def git(folder, *arguments, **options):
    identity = ("-c", "user.name=Owner", "-c", "user.email=owner@example.com")
    command = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, **options).stdout.decode().strip()


class Project:
    """A git checkout with one commit, and a daemon whose agent runs any command in a copy of it."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder, self.rule = daemon, folder, f"rule-{next(_numbers)}"
        folder.mkdir()
        (folder / "a.txt").write_text("one\n")
        self.git("init", "-q", "-b", "main")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    def git(self, *arguments, **options):
        return git(self.folder, *arguments, **options)

    def text(self, name="a.txt"):
        return (self.folder / name).read_text()

    def define(self, **keys):
        rule = {
            "name": self.rule,
            "source": {"kind": "webhook"},
            "workspace": str(self.folder),
            "goal": "Work.",
        }
        self.daemon.api("POST", "rules", {key: value for key, value in (rule | keys).items() if value})

    def agent_runs(self, command):
        self.daemon.model.script = each_conversation(call("run_command", command=command), say("Done."))

    def run(self, command, status="succeeded", **keys):
        self.define(**keys)
        self.agent_runs(command)
        run = self.daemon.wait(
            self.daemon.fire(self.rule), "awaiting-approval", "succeeded", "failed", "blocked"
        )
        assert run["status"] == status, run["message"]
        return run["id"]

    def refusal(self, method, path, body=None):
        reply = self.daemon.request(method, f"/api/runs/{path}", body)
        assert reply.status in (404, 409), reply.body
        return reply.json["error"]


@pytest.fixture(scope="session")
def agents_daemon(tmp_path_factory):
    """One daemon for all tests of changes, since its first goal is slow."""
    with ScriptedModel() as model, HttpServer() as inbox:
        daemon = Daemon(tmp_path_factory.mktemp("changes"))
        daemon.model, daemon.inbox = model, inbox
        secrets = {"DEPLOY_API_KEY": "first-line-of-key\nsecond-line-of-key"}
        daemon.start(env={**model.env, **secrets, "REACTOR_NOTIFY": f"json://127.0.0.1:{inbox.port}/"})
        yield daemon
        daemon.stop()
    assert "Traceback" not in daemon.log


@pytest.fixture
def project(agents_daemon, tmp_path):
    return Project(agents_daemon, tmp_path / "project")
