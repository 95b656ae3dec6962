"""Runs a named list of actions."""

from typing import ClassVar, Literal

from pydantic import Field

from executor.actions.base import Action
from executor.context import Context
from executor.outcome import Result
from reactor_core.event import Json
from reactor_core.fields import PlainText
from reactor_core.templates import JsonTemplate, render_json


class WorkflowAction(Action):
    """The `workflow` action."""

    kind: Literal["workflow"] = "workflow"
    name: PlainText = Field(min_length=1)
    args: dict[PlainText, JsonTemplate] = Field(
        default_factory=dict, description="its actions read these as args"
    )

    uses_workspace: ClassVar[bool] = False

    async def run(self, context: Context) -> Result:
        return await context.run_workflow(self.name, render_json(self.args, context.scope))

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": self.name, "args": render_json(self.args, context.scope)}

    def describe(self) -> str:
        return f"run the workflow {self.name}"
