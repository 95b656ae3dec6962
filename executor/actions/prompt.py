"""Takes one turn in an agent's conversation."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from executor.actions.base import Action, Result
from reactor_core.event import Json
from reactor_core.fields import Text
from reactor_core.templates import PromptTemplate, render_prompt

if TYPE_CHECKING:
    from executor.context import Context


class Prompt(Action):
    kind: Literal["prompt"] = "prompt"
    text: PromptTemplate = Field(min_length=1)
    session: Text | None = Field(
        None, min_length=1, description="a lasting conversation; by default a fresh one"
    )

    async def run(self, context: "Context") -> Result:
        from executor.attempt.turn import converse  # it imports this module

        text = context.services.environment.redact(render_prompt(self.text, context.scope))
        if (word := await context.hand_over(self.session, {"prompt": text})) is not None:
            return Result(word, word, word)
        return await converse(text, self.session, context.outline.digest(self), context)

    def preview(self, context: "Context") -> dict[str, Json]:
        return {"text": render_prompt(self.text, context.scope), "session": self.session}

    def describe(self) -> str:
        return f"ask {f'the session {self.session}' if self.session else 'an agent'}: {self.text.strip()}"
