"""A command must exit with 0."""

from typing import TYPE_CHECKING, Literal

from executor.checks.base import Check, Finding
from executor.shared_keys import CommandKeys, how_it_ended
from reactor_core.event import Json

if TYPE_CHECKING:
    from executor.context import Context


class Command(CommandKeys, Check):
    kind: Literal["command"] = "command"

    async def run(self, context: "Context", before: Json) -> Finding:
        done = await self.complete(context)
        return Finding(
            done.exit_code == 0,
            f"`{self.written()}` {how_it_ended(done.exit_code)}",
            context.evidence(done.stdout, done.stderr),
            {"exit_code": done.exit_code},
        )

    def preview(self, context: "Context") -> dict[str, Json]:
        return {"text": f"`{self.rendered(context)}` exits with 0", **self.setting(context)}

    def describe(self) -> str:
        return f"`{self.written()}` exits with 0"
