"""Runs rules through the real executor, with any back end and a scripted model."""

import time
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

import psutil
import pytest

from executor.agents.options import ModelDefaults
from executor.attempt.executor import Executor
from executor.spec.request import Plan, RunRequest
from executor.spec.work import Work
from reactor_core.event import Event
from reactor_core.limits import Limits
from reactor_core.services import Services
from reactor_core.trace import StepKind
from tests.support.dsh import acp_command, bash, dsh_variables, shared_cache
from tests.support.host import RecordingHost
from tests.support.model import ScriptedModel, call


class Rig:
    """An executor with its home, workspace and scripted model, set up for one back end."""

    def __init__(self, backend, folder, model, agent):
        self.backend = backend
        self.folder = folder
        self.model = model
        self.agent = agent
        """The `agent` keys that choose the back end."""
        self.workspace = folder / "work"
        self.home = folder / "home"
        self.workspace.mkdir()
        self.home.mkdir()
        self.host = RecordingHost()
        self.services = Services(self.home, Limits())
        self.executor = Executor(self.services, ModelDefaults("scripted", model.url))
        self.sleeper = f"sleep 600.{uuid4().int % 10**9}"
        """A command that hangs, and by which its processes can be told from all others."""

    def shell(self, command):
        """The model's call of this back end's tool for commands."""
        return call("run_command", command=command) if self.backend == "builtin" else bash(command)

    def keys(self, agent):
        own = self.agent
        joined = {"env": own.get("env", {}) | agent.get("env", {})}
        return own | agent | joined | {"write": own.get("write", []) + agent.get("write", [])}

    def plan(self, agent=None, rule="rule", workspace=None, confined=False, **work):
        work = work if "actions" in work else {"goal": "Do the work."} | work
        work = Work.model_validate(work | {"agent": self.keys(agent or {})})
        return Plan(rule, work, self.folder, workspace or self.workspace, confined=confined)

    def request(self, payload=None, **keys):
        event = Event(id=uuid4().hex, time=time.time(), payload=payload, meta={})
        return RunRequest(uuid4().hex, self.plan(**keys), event)

    async def run(self, payload=None, **keys):
        return await self.executor.execute(self.request(payload, **keys), self.host)

    def in_copy(self, name):
        """A file as the last run left it in its private copy."""
        return in_copy(self.home, self.workspace / name)

    async def prompt(self, text, session=None, **keys):
        return await self.run(actions=[{"kind": "prompt", "text": text, "session": session}], **keys)

    @property
    def tool_steps(self):
        return self.host.steps_of(StepKind.TOOL)

    @property
    def model_steps(self):
        return self.host.steps_of(StepKind.MODEL)

    def sleepers(self):
        return _running_processes(lambda process: " ".join(process.cmdline()) == self.sleeper)

    def processes(self):
        """All that still run in the rig's folder or with its home."""
        here = str(self.folder)
        return _running_processes(
            lambda process: any(value.startswith(here) for value in process.environ().values())
        )


def in_copy(home, path):
    (root,) = home.glob("copies/*/*/root")
    return root / path.relative_to("/")


def _running_processes(wanted):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process != psutil.Process() and process.status() != psutil.STATUS_ZOMBIE and wanted(process):
                found.append(process)
    return found


@asynccontextmanager
async def open_rig(backend, tmp_path, tmp_path_factory, monkeypatch):
    agent = {"backend": backend}
    if backend != "builtin":
        agent |= shared_cache(tmp_path_factory)
    if backend == "acp":
        agent["command"] = acp_command(tmp_path)
    (tmp_path / "dsh").mkdir()
    with ScriptedModel() as model:
        for name, value in dsh_variables(model, tmp_path / "dsh").items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("DSH_TELEMETRY_DISABLED")  # Reactor must set it for the agent by itself
        rig = Rig(backend, tmp_path, model, agent)
        try:
            sandbox = await rig.services.processes.sandbox_kind()
            # Over ACP, DSH uses its own sandbox, which cannot start under Landlock.
            if sandbox is None or (backend, sandbox) == ("acp", "landlock"):
                pytest.skip("needs bubblewrap")
            yield rig
        finally:
            await rig.services.close()
