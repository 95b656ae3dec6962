"""Runs a command."""

import os
from typing import Literal

from executor.actions.base import Action
from executor.context import Context
from executor.outcome import Result
from executor.shared_keys import CommandKeys, describe_exit
from reactor_core.errors import Repairable, Transient
from reactor_core.event import Json


class ShellAction(CommandKeys, Action):
    """The `shell` action."""

    kind: Literal["shell"] = "shell"

    async def run(self, context: Context) -> Result:
        done = await self.execute(context)
        if done.exit_code:
            output = context.evidence(done.stdout, done.stderr)
            failure = Transient if done.exit_code == os.EX_TEMPFAIL else Repairable
            raise failure(f"the command {describe_exit(done.exit_code)}{output and f': {output}'}")
        streams = {"output": done.stdout, "stderr": done.stderr}
        details = {name: context.evidence(data) for name, data in streams.items() if data}
        return Result(context.parsed(done.stdout), details.get("output") or "exited with 0", details=details)

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": self.rendered(context), **self.preview_details(context)}

    def describe(self) -> str:
        return f"run {self.described()}"
