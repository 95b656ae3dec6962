"""A command must exit with 0."""

from typing import Literal

from executor.checks.base import Check, Finding
from executor.context import Context
from executor.shared_keys import CommandKeys, describe_exit
from reactor_core.event import Json


class CommandCheck(CommandKeys, Check):
    """The `command` check."""

    kind: Literal["command"] = "command"

    async def run(self, context: Context, before: Json) -> Finding:
        done = await self.execute(context)
        return Finding(
            done.exit_code == 0,
            f"`{self.written()}` {describe_exit(done.exit_code)}",
            context.evidence(done.stdout, done.stderr),
            {"exit_code": done.exit_code},
        )

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": f"`{self.rendered(context)}` exits with 0", **self.preview_details(context)}

    def describe(self) -> str:
        return f"{self.described()} exits with 0"
