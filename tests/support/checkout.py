"""Goals in a git checkout, through the real executor and sandbox, with a scripted model."""

import asyncio
import os
import subprocess
import threading
from dataclasses import replace

from tests.support.backends import Rig
from tests.support.bench import resumed
from tests.support.model import call, say
from tests.support.waiting import until

_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{
        f"GIT_{role}_{key}": "owner@localhost"
        for role in ("AUTHOR", "COMMITTER")
        for key in ("NAME", "EMAIL")
    },
}


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "protocol.file.allow=always", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | _GIT_VARIABLES)
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_repository(folder, files):
    write(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "first")


def files_of(folder):
    """All files but git's own, with their text."""
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def shell(run, **keys):
    return {"kind": "shell", "run": run, **keys}


def command(run, **keys):
    return {"kind": "command", "run": run, **keys}


def reasons(outcome):
    """Why the change of a run waits for its owner."""
    assert outcome.asks, (outcome.ending, outcome.message)
    return outcome.asks[0]["arguments"]["reasons"]


class CheckoutRig(Rig):
    """Its agent runs the script that is the payload of its event."""

    def __init__(self, folder, model):
        super().__init__("builtin", folder, model, {})
        self.scripts = {}
        self.last = None
        """The latest request."""
        model.script = self._reply

    def goal(self, script, gate=None, **keys):
        """With a gate, the agent answers only once that is set."""
        name = f"script-{len(self.scripts)}."
        self.scripts[name] = script, gate
        if "actions" in keys:
            keys["actions"] = [
                each if each != "agent" else {"kind": "prompt", "text": name} for each in keys["actions"]
            ]
        else:
            keys["goal"] = name
        stated = keys.pop("keys", {})
        request = self.request(**keys)
        if stated:
            work = type(request.plan.work).model_validate(
                request.plan.work.model_dump(exclude_unset=True) | stated
            )
            request = replace(request, plan=replace(request.plan, work=work))
        self.last = request
        return request

    async def execute(self, request):
        return await self.executor.execute(self.host.with_conversation(request), self.host)

    async def do(self, script, **keys):
        return await self.execute(self.goal(script, **keys))

    async def succeed(self, script, **keys):
        outcome = await self.do(script, **keys)
        assert outcome.ending == "succeeded", (outcome.message, outcome.asks, self.trace)
        return outcome

    async def do_while(self, owner, script, **keys):
        """Calls `owner` when the agent has run its script, and has not yet answered."""
        gate, steps = threading.Event(), len(self.tool_steps)
        run = asyncio.create_task(self.execute(self.goal(script, gate, **keys)))
        await until(lambda: len(self.tool_steps) > steps or run.done())
        try:
            owner()
        finally:
            gate.set()
        return await run

    async def approve(self, outcome, request=None):
        return await self.execute(resumed(request or self.last, outcome.checkpoint, approved=True))

    async def retry(self, outcome, request=None):
        return await self.execute(resumed(request or self.last, outcome.checkpoint))

    async def changes(self, request=None):
        return await self.executor.kept_changes((request or self.last).run_id)

    async def patch(self):
        changes = await self.changes()
        return await changes.patch(changes.latest()["work"], whole=True)

    @property
    def trace(self):
        return "\n".join(f"{step.text} {step.data.get('output', '')}" for step in self.host.steps)

    @property
    def files(self):
        return files_of(self.workspace)

    def git(self, *arguments):
        return git(self.workspace, *arguments)

    def _reply(self, request):
        script, gate = next(found for name, found in self.scripts.items() if name in request.prompts[0])
        if request.turn == 0:
            return call("run_command", command=script)
        return say("Done.").after(gate)
