"""Runs a command."""

import os
from typing import Literal, Self

from pydantic import Field, model_validator

from conditions.parse import mistake_at
from executor.actions.base import Action
from executor.context import Context
from executor.outcome import Result
from executor.shared_keys import CommandKeys, describe_exit
from reactor_core.errors import Repairable, Transient
from reactor_core.event import Json


class ShellAction(CommandKeys, Action):
    """The `shell` action."""

    kind: Literal["shell"] = "shell"
    sandbox: Literal["off"] | None = Field(None, description="off: it runs as you; needs risk: high")

    @model_validator(mode="after")
    def _leaves_the_sandbox_only_if_approved(self) -> Self:
        if self.leaves_sandbox and self.risk != "high":
            raise mistake_at(("sandbox",), 'leaving the sandbox needs your approval; add "risk: high"')
        if self.leaves_sandbox and self.network is not None:
            raise mistake_at(("network",), 'this command has your own network; remove "network"')
        return self

    @property
    def leaves_sandbox(self) -> bool:
        return self.sandbox == "off"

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
        return f"run {self.described()}{' outside the sandbox' * self.leaves_sandbox}"
