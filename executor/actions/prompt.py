"""Takes one turn in an agent's conversation."""

from typing import ClassVar, Literal

from pydantic import Field

from executor.actions.base import Action
from executor.actions.session import SessionKey
from executor.context import Context
from executor.outcome import Result
from executor.output.shape import OutputKey, describe_shape
from reactor_core.event import Json
from reactor_core.templates import PromptTemplate, render_prompt

NO_OUTPUT_FROM_OUTSIDE = (
    'a prompt for a DSH conversation is only handed over, so it gives no result; remove "output" or "session"'
)


class PromptAction(Action):
    """The `prompt` action."""

    kind: Literal["prompt"] = "prompt"
    text: PromptTemplate = Field(min_length=1)
    session: SessionKey | None = Field(None, description="a lasting conversation; by default a fresh one")
    output: OutputKey | None = Field(None, description="the shape of its result; by default the rule's")

    uses_workspace: ClassVar[bool] = False

    async def run(self, context: Context) -> Result:
        text = context.services.environment.for_model.redact(render_prompt(self.text, context.scope))
        return await context.prompt(text, self.session, self.output)

    def preview(self, context: Context) -> dict[str, Json]:
        session = self.session and context.render(self.session)
        shown = {"text": render_prompt(self.text, context.scope), "session": session}
        return shown | {"output": self.output} if self.output else shown

    def describe(self) -> str:
        whom = f"the session {self.session}" if self.session else "an agent"
        wanted = f" for {describe_shape(self.output)}" if self.output else ""
        return f"ask {whom}{wanted}: {self.text.strip()}"
