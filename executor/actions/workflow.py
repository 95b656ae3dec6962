"""Runs a named list of actions."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from executor.actions.base import Action, Result
from reactor_core.errors import Repairable, did_you_mean
from reactor_core.event import Json
from reactor_core.fields import Text
from reactor_core.templates import JsonTemplate, render_json

if TYPE_CHECKING:
    from executor.context import Context


class Workflow(Action):
    kind: Literal["workflow"] = "workflow"
    name: Text = Field(min_length=1)
    args: dict[str, JsonTemplate] = Field(default_factory=dict, description="its actions read these as args")

    async def run(self, context: "Context") -> Result:
        plan = context.request.plan
        args = render_json(self.args, context.scope)
        if self.name in plan.workflows:
            scope = {**context.scope, "args": args, "steps": []}
            inner = await context.performance.perform(plan.workflows[self.name], context.position, scope)
            return Result(inner.output, f"{self.name}: {inner.note}", inner.summary, inner.quiet)
        work = {"workflow": self.name, "args": context.services.environment.redact(args)}
        if (word := await context.hand_over(plan.session, work)) is None:
            hint = did_you_mean(self.name, plan.workflows) or '; define it under "workflows:"'
            raise Repairable(f'there is no workflow "{self.name}"{hint}')
        return Result(word, word)

    def preview(self, context: "Context") -> dict[str, Json]:
        return {"text": self.name, "args": render_json(self.args, context.scope)}

    def describe(self) -> str:
        return f"run the workflow {self.name}"
