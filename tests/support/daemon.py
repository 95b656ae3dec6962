"""The real daemon as a process, in a folder of its own."""

import compileall
import http.client
import itertools
import json
import signal
import subprocess
import textwrap
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from tests.support.launch import ROOT, inherited_environment, run_reactor, start_reactor
from tests.support.waiting import poll_intervals

ENDED = ("succeeded", "failed", "blocked", "cancelled")
_PACKAGES = ("conditions", "executor", "reactor", "reactor_core", "sources")


def eventually(probe, what="the condition", timeout=40):
    """Polls until `probe` gives something true, and returns that."""
    deadline, intervals = time.monotonic() + timeout, poll_intervals()
    while not (value := probe()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(next(intervals))
    return value


@cache
def _compile_packages():
    """With PYTHONDONTWRITEBYTECODE set, every daemon and command would otherwise compile the source again."""
    for package in _PACKAGES:
        compileall.compile_dir(ROOT / package, quiet=2)


@dataclass(frozen=True)
class Reply:
    """An HTTP response of the daemon."""

    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Daemon:
    """`rules` is the served folder, `work` a folder beside it, `home` the daemon's home."""

    def __init__(self, folder):
        _compile_packages()
        self.folder = Path(folder)
        self.home, self.rules, self.work = (self.folder / name for name in ("home", "rules", "work"))
        self.rules.mkdir(parents=True, exist_ok=True)
        self.work.mkdir(exist_ok=True)
        self.env = inherited_environment() | {"REACTOR_HOME": str(self.home)}
        self.process = None
        self.port = 0
        self._generations = itertools.count()

    def write(self, rules, name="rules.yaml"):
        """Takes YAML text, or data."""
        text = textwrap.dedent(rules) if isinstance(rules, str) else json.dumps(rules, indent=1)
        (self.rules / name).write_text(text)

    def start(self, rules=None, *, env=None, **options):
        """`env` stays for later starts. The options are those of `start_reactor`."""
        if rules is not None:
            self.write(rules)
        self.env.update(env or {})
        self._launch("serve", self.rules, "--port", "0", **options)
        self.url = eventually(self._address, lambda: f"the daemon to start:\n{self.log}")
        self.port = int(self.url.rpartition(":")[2])
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
        return self.process.wait(40) if self.process else None

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        return self.start()

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text(errors="replace")

    def logged(self, event):
        lines = [
            json.loads(line) for line in self.log.splitlines() if line.startswith("{") and line[-1] == "}"
        ]
        return [line for line in lines if line.get("event") == event]

    def token(self, kind="owner"):
        return (self.home / f"{kind}.token").read_text()

    def request(self, method, path, body=None, headers=None, token="owner"):
        """A body that is not bytes or text goes as JSON."""
        sent = {"Authorization": f"Bearer {self.token(token)}"} if token else {}
        if body is not None and not isinstance(body, bytes | str):
            body, sent["Content-Type"] = json.dumps(body), "application/json"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(
                method, path, body.encode() if isinstance(body, str) else body, sent | (headers or {})
            )
            response = connection.getresponse()
            return Reply(response.status, {k.lower(): v for k, v in response.getheaders()}, response.read())
        finally:
            connection.close()

    def api(self, method, path, body=None):
        reply = self.request(method, f"/api/{path}", body)
        assert reply.status == 200, f"{reply.status} {reply.body}\n{self.log[-3000:]}"
        return reply.json

    def hook(self, path, body=None, headers=None, token="webhook"):
        return self.request("POST", f"/hooks/{path}", {} if body is None else body, headers, token)

    def fire(self, path, body=None, headers=None):
        """The id of the one run that the delivery starts."""
        reply = self.hook(path, body, headers)
        assert reply.status == 202, reply.body
        (run,) = reply.json["runs"]
        return run

    def cli(self, *arguments, **options):
        return run_reactor(*arguments, **{"cwd": self.work, "env": self.env, **options})

    def runs(self, rule=None, status=None):
        """Oldest first."""
        query = {name: value for name, value in (("rule", rule), ("status", status)) if value}
        return self.api("GET", f"runs?limit=100000&{urlencode(query)}")[::-1]

    def run(self, run):
        return self.api("GET", f"runs/{run}")

    def wait(self, run, *statuses):
        """The run with its trace, once it has one of the statuses, or by default has ended."""
        eventually(
            lambda: self.run(run)["status"] in (statuses or ENDED), lambda: f"{statuses}: {self.run(run)}"
        )
        return self.run(run)

    def wait_runs(self, rule, count, *statuses):
        """The rule's runs with those statuses, or by default the ended ones, once there are `count`."""

        def found():
            runs = [run for run in self.runs(rule) if run["status"] in (statuses or ENDED)]
            return runs if len(runs) >= count else None

        return eventually(found, lambda: f"{count} runs: {self.runs(rule)}\n{self.log[-3000:]}")

    def _launch(self, *arguments, **options):
        with (self.folder / "daemon.log").open("ab") as log:
            options = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL, **options}
            self.process = start_reactor(
                *arguments, generation=next(self._generations), env=self.env, cwd=self.work, **options
            )

    def _address(self):
        assert self.process.poll() is None, f"the daemon ended:\n{self.log}"
        try:
            address = json.loads((self.home / "daemon.json").read_text())
        except FileNotFoundError:
            return None
        return address["url"] if address["pid"] == self.process.pid else None
