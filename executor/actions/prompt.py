"""Takes one turn in an agent's conversation."""

from typing import ClassVar, Literal

from pydantic import Field

from executor.actions.base import Action
from executor.context import Context
from executor.outcome import Result
from reactor_core.event import Json
from reactor_core.fields import PlainText
from reactor_core.templates import PromptTemplate, render_prompt


class PromptAction(Action):
    """The `prompt` action."""

    kind: Literal["prompt"] = "prompt"
    text: PromptTemplate = Field(min_length=1)
    session: PlainText | None = Field(
        None, min_length=1, description="a lasting conversation; by default a fresh one"
    )

    uses_workspace: ClassVar[bool] = False

    async def run(self, context: Context) -> Result:
        text = context.services.environment.for_model.redact(render_prompt(self.text, context.scope))
        return await context.prompt(text, self.session)

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": render_prompt(self.text, context.scope), "session": self.session}

    def describe(self) -> str:
        return f"ask {f'the session {self.session}' if self.session else 'an agent'}: {self.text.strip()}"
