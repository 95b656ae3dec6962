"""What an action is. A new kind is a subclass with its keys as fields and its work in `run`."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from conditions.nodes import describe
from executor.actions.when import ActionConditions
from executor.context import Context
from executor.outcome import Result
from reactor_core.config import Config, Registry, by_kind
from reactor_core.event import Json
from reactor_core.fields import one_or_many
from reactor_core.templates import render_json


class Action(Config):
    """A fixed step of a rule."""

    kind: str
    when: ActionConditions = Field((), description="Conditions over the variables, such as $.run.output.ok")
    risk: Literal["low", "high"] = Field("low", description="with high, the run waits here for approval")

    runs_commands: ClassVar[bool] = False
    """Preflight then makes sure of the workspace and the sandbox."""
    uses_workspace: ClassVar[bool] = True
    """It may read or write the workspace, so a private copy is made ready for it."""
    runs_inline: ClassVar[bool] = False
    """It never waits, and has no effect but through `Context.when_stored`, so it may run before a commit."""

    @property
    def leaves_sandbox(self) -> bool:
        """It runs as the owner and in the owner's folder, also after an agent."""
        return False

    async def run(self, context: Context) -> Result | Json:
        """Returns the action's output, or a `Result` to say more. Raise `Transient` to be retried."""
        raise NotImplementedError(f"the {self.kind} action has no run method")

    def preview(self, context: Context) -> dict[str, Json]:
        """What `run` would do, without doing it: `text` for a person, and any details."""
        keys = self.model_dump(mode="json", exclude={"when", "risk"})
        return {"text": self.describe(), "with": render_json(keys, context.scope)}

    def describe(self) -> str:
        """The action in plain words, to follow "Reactor will ..."."""
        return f"run the {self.kind} action"

    def is_report(self) -> bool:
        """A report is not sent when the agent had nothing to report."""
        return False


ACTIONS: Registry[type[Action]] = Registry(
    "action",
    "reactor.actions",
    {
        "shell": "executor.actions.shell:ShellAction",
        "webhook": "executor.actions.webhook:WebhookAction",
        "log": "executor.actions.log:LogAction",
        "notify": "executor.actions.notify:NotifyAction",
        "prompt": "executor.actions.prompt:PromptAction",
        "workflow": "executor.actions.workflow:WorkflowAction",
    },
    Action,
)

AnyAction = Annotated[Action, by_kind(ACTIONS)]
ActionList = Annotated[tuple[AnyAction, ...], one_or_many(AnyAction, "Action")]


def describe_all(actions: Iterable[Action]) -> str:
    return ", then ".join(map(_describe, actions))


def _describe(action: Action) -> str:
    provisos = [describe(action.when)] if action.when else []
    if action.risk == "high":
        provisos.append("you approve it")
    return f"{action.describe()} (if {' and '.join(provisos)})" if provisos else action.describe()
