"""Runs a command."""

import os
from typing import TYPE_CHECKING, Literal

from executor.actions.base import Action, Result
from executor.shared_keys import CommandKeys, how_it_ended
from reactor_core.errors import Repairable, Transient
from reactor_core.event import Json

if TYPE_CHECKING:
    from executor.context import Context


class Shell(CommandKeys, Action):
    kind: Literal["shell"] = "shell"

    async def run(self, context: "Context") -> Result:
        done = await self.complete(context)
        if done.exit_code:
            said = context.evidence(done.stdout, done.stderr)
            failure = Transient if done.exit_code == os.EX_TEMPFAIL else Repairable
            raise failure(f"the command {how_it_ended(done.exit_code)}{said and f': {said}'}")
        streams = {"output": done.stdout, "stderr": done.stderr}
        details = {name: context.evidence(data) for name, data in streams.items() if data}
        return Result(context.parsed(done.stdout), details.get("output") or "exited with 0", details=details)

    def preview(self, context: "Context") -> dict[str, Json]:
        return {"text": self.rendered(context), **self.setting(context)}

    def describe(self) -> str:
        return f"run `{self.written()}`"
