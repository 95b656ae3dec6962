"""Kills a real daemon at a chosen step of a run that changes something, and checks how the run ends."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

from executor.workspace.files import remove_tree
from tests.support.daemon import ENDED, Daemon, eventually
from tests.support.forges import FakeGitHub
from tests.support.http_server import HttpServer, Response
from tests.support.model import ScriptedModel, call, say
from tests.support.trees import commit_all, git, snapshot, write_files

SCENARIOS = ("applied", "taken-back", "published")

_WORK = "echo more >> a && rm b && mkdir new && echo c > new/c && git add -A && git commit -qm Work"
_REST_OF_WORK = (
    "find .git -name '*.lock' -delete && { grep -q more a || echo more >> a; } && rm -f b && mkdir -p new && "
    "echo c > new/c && git add -A && { git diff --cached --quiet || git commit -qm Work; }"
)
_FILES = {"a": b"a\n", "b": b"b\n"}
_WORKED = {"a": b"a\nmore\n", "new/c": b"c\n"}
BEFORE = (_FILES, "Start", "")
AFTER = (_WORKED, "Work\nStart", "")
FOLLOWED_UP = (_WORKED | {"note": b"note\n"}, "Work\nStart", "?? note")
# From the first of these steps on, the agent's work is on record.
_DELIVERY = ("approve", ".journal/", "'push'")


def _agent(request):
    """Reactor never repeats a call that a kill has cut short, so the agent finishes that work itself."""
    if request.turn == 0:
        return call("run_command", command=_WORK)
    if request.messages[-1]["content"].startswith("interrupted"):
        return call("run_command", command=_REST_OF_WORK)
    return say("Done.")


class SteppedDaemon(Daemon):
    """A daemon that names each of its steps before it takes it, and that is restarted when it is killed."""

    def __init__(self, folder):
        super().__init__(folder)
        self.steps = []
        self.kill_at = None
        self.after_recovery = None
        """Is called once after a kill, while the new daemon waits at its first step after the recovery."""
        self._pid = self._killed = None
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))

    @contextmanager
    def running(self):
        threading.Thread(target=self._listen, daemon=True).start()
        port = str(self._listener.getsockname()[1])
        command = [sys.executable, "-m", "tests.support.stepping_launcher", port, "serve", self.rules]
        with (self.folder / "daemon.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--port", "0"],
                env=self.env,
                cwd=self.work,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            yield self
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self._listener.close()

    def step(self, name):
        with self._lock:
            self.steps.append(name)
            if len(self.steps) - 1 == self.kill_at:
                self._killed = self._pid
                os.kill(self._pid, signal.SIGKILL)

    def stop_killing(self):
        """Returns the steps so far."""
        with self._lock:
            self.kill_at = None
            return list(self.steps)

    def ask(self, method, path):
        """The answer, or None if the daemon is not there or is killed meanwhile."""
        assert self.process.poll() is None, self.log
        with suppress(OSError, http.client.HTTPException):
            address = json.loads((self.home / "daemon.json").read_text())
            if address["pid"] != self._killed:
                self.port = int(address["url"].rpartition(":")[2])
                return self.api(method, path, {} if method == "POST" else None)
        return None

    def _listen(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                with connection, connection.makefile() as lines, suppress(ConnectionError):
                    self._pid, restarted = int(next(lines)), self._killed is not None
                    for line in lines:
                        if restarted and not any(self.home.glob("changes/.journal/*.json")):
                            restarted = False
                            self.after_recovery()
                        self.step(line.strip())
                        connection.sendall(b".")


class CrashTrials:
    """One daemon with a rule for each scenario, and the servers that they need."""

    def __init__(self, folder, stack):
        self._daemon = daemon = SteppedDaemon(folder)
        self._start, self._remote = folder / "start", folder / "acme" / "widget.git"
        write_files(self._start, {name: content.decode() for name, content in _FILES.items()})
        commit_all(self._start)
        git(folder, "clone", "-q", "--bare", self._start, self._remote)
        git(self._remote, "config", "core.logAllRefUpdates", "true")
        self._model = stack.enter_context(ScriptedModel(self._as_step("model", _agent)))
        self._forge = stack.enter_context(FakeGitHub())
        self._forge.intercept = self._as_step("forge", self._forge.answer)
        self._pulls = self._forge.create_repo("widget", git_dir=self._remote).pull_requests
        site = self._as_step("http check", lambda request: Response(200 if request.path == "/up" else 500))
        daemon.write(self._rules(stack.enter_context(HttpServer(site)).url))
        daemon.env |= self._model.env
        stack.enter_context(daemon.running())
        eventually(lambda: daemon.ask("GET", "runs") is not None, lambda: daemon.log)

    def run(self, scenario, kill_at=None):
        """Returns the steps that were taken."""
        daemon, seen = self._daemon, []
        for entry in daemon.work.iterdir():
            remove_tree(entry)
        subprocess.run(["cp", "-a", f"{self._start}/.", daemon.work], check=True)
        self._model.requests.clear()
        daemon.api("POST", f"rules/{scenario}/resume", {})  # Many failures in a row pause a rule.
        daemon.after_recovery = lambda: seen.append(self._state())
        daemon.steps, daemon.kill_at = [], kill_at
        try:
            run = self._finish(self._fire(scenario))
            if scenario == "applied":
                assert (run["status"], self._state()) == ("succeeded", FOLLOWED_UP), run
                eventually(lambda: self._undo(run["id"]), "the undo")
            elif scenario == "taken-back":
                assert run["status"] == "failed" and "was undone" in run["message"], run
            else:
                self._check_published(run)
            steps = daemon.stop_killing()
            eventually(lambda: daemon.ask("GET", "runs") is not None, lambda: daemon.log)
            assert self._state() == BEFORE
            assert all(state in (BEFORE, AFTER, FOLLOWED_UP) for state in seen), seen
            if kill_at is None or any(mark in step for step in steps[: kill_at + 1] for mark in _DELIVERY):
                assert len(self._model.requests) == 2, "the agent worked twice"
            self._check_nothing_is_left()
        except AssertionError as error:
            if kill_at is not None:
                error.add_note(f"{scenario}, killed at step {kill_at}: {daemon.steps[kill_at : kill_at + 1]}")
            raise
        return steps

    def _as_step(self, name, answer):
        """The daemon can be killed when its request has had its effect, but no answer yet."""

        def handle(request):
            reply = answer(request)
            self._daemon.step(name)
            return reply

        return handle

    def _rules(self, site):
        goal = {
            "source": {"kind": "webhook"},
            "workspace": "../work",
            "setup": [{"kind": "shell", "run": "git config user.name A && git config user.email a@b.test"}],
            "goal": "Do it.",
            "guards": {"budget": {"runs_per_day": 10_000, "tokens_per_day": 10**9}},
        }
        check = {"kind": "command", "run": "test -f new/c"}
        pull_request = {"token": self._forge.token, "kind": "github", "api_url": self._forge.api_url}
        own_keys = {
            "applied": {
                "verify": [check, {"kind": "http", "url": f"{site}/up"}],
                "review": True,
                "on_success": [{"kind": "shell", "run": "echo note > note"}],
            },
            "taken-back": {"verify": [check, {"kind": "http", "url": f"{site}/down"}]},
            "published": {
                "workspace": {"repo": str(self._remote), "ref": "main"},
                "verify": [check],
                "publish": {"branch": "fix/{{ run.id }}", "pull_request": pull_request},
            },
        }
        return [goal | {"name": name} | keys for name, keys in own_keys.items()]

    def _fire(self, scenario):
        """The answer to the delivery may be lost, so the run is looked up."""
        path = f"runs?rule={scenario}&limit=1"
        earlier = [run["id"] for run in self._daemon.api("GET", path)]
        with suppress(OSError, http.client.HTTPException):
            self._daemon.fire(scenario)
        return eventually(lambda: [r for r in self._daemon.ask("GET", path) or () if r["id"] not in earlier])[
            0
        ]["id"]

    def _finish(self, run_id):
        def ended():
            run = self._daemon.ask("GET", f"runs/{run_id}")
            if run and run["status"] == "awaiting-approval":
                assert self._state() == BEFORE
                self._daemon.step("approve")
                self._daemon.ask("POST", f"runs/{run_id}/approve")
            return run if run and run["status"] in ENDED else None

        return eventually(ended, lambda: self._daemon.ask("GET", f"runs/{run_id}"))

    def _undo(self, run_id):
        run = self._daemon.ask("GET", f"runs/{run_id}")
        if run and run["change_state"] == "applied":
            return self._daemon.ask("POST", f"runs/{run_id}/undo")
        return run

    def _check_published(self, run):
        assert run["status"] == "succeeded", run
        branch = f"fix/{run['id']}"
        assert len(git(self._remote, "reflog", branch).splitlines()) == 1, "pushed twice"
        assert git(self._remote, "log", "--format=%s", branch) == AFTER[1]
        assert [pull.url for pull in self._pulls() if pull.head == branch] == [run["pull_request"]]

    def _state(self):
        work = self._daemon.work
        files = {path: data for path, (_, data) in snapshot(work).items() if data is not None}
        return files, git(work, "log", "--format=%s"), git(work, "status", "--porcelain")

    def _check_nothing_is_left(self):
        home, work = self._daemon.home, self._daemon.work
        locks = [
            lock for folder in (work, home / "copies", home / "mirrors") for lock in folder.rglob("*.lock")
        ]
        assert [*locks, *work.glob(".reactor-*"), *home.glob("changes/.journal/*")] == []
        assert all(len(list(group.iterdir())) <= 1 for group in home.glob("copies/*"))
        assert "Traceback" not in self._daemon.log, self._daemon.log[-6000:]


@contextmanager
def crash_trials(folder):
    with ExitStack() as stack:
        yield CrashTrials(folder, stack)
