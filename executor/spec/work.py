"""The keys of a rule that say what a run does."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field, NonNegativeInt, field_serializer, field_validator, model_validator

from executor.actions.base import Action, ActionList, describe_all
from executor.actions.workflow import WorkflowAction
from executor.agents.base import BACKENDS
from executor.agents.options import AgentOptions
from executor.checks.base import CheckList
from executor.spec.requires import Requires
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import Duration
from reactor_core.templates import PromptTemplate

# Shared by all rules that leave the key out, and made without building the models' validators.
_DEFAULT_AGENT = AgentOptions.model_construct()
_NO_REQUIREMENTS = Requires.model_construct()


def workflow_names(actions: Iterable[Action]) -> set[str]:
    return {action.name for action in actions if isinstance(action, WorkflowAction)}


class Work(Config):
    """The goal or actions of a rule, with its checks, follow-ups and retries."""

    goal: PromptTemplate | None = Field(None, description="what an agent must achieve; or give actions")
    actions: ActionList = Field((), description="fixed steps, run in order; or give a goal")
    verify: CheckList = Field((), description="checks that must all pass")
    on_success: ActionList = ()
    on_failure: ActionList = ()
    on_clear: ActionList = Field((), description="run when the match of `trigger: edge` ends")
    agent: AgentOptions = Field(default_factory=lambda: _DEFAULT_AGENT)
    requires: Requires = Field(default_factory=lambda: _NO_REQUIREMENTS)
    retries: NonNegativeInt = Field(1, description="further attempts after a transient failure")
    retry_delay: Duration = 2

    @field_validator("agent")
    @classmethod
    def _fits_its_back_end(cls, options: AgentOptions) -> AgentOptions:
        if options.model_fields_set:
            BACKENDS[options.backend]().check_options(options)
        return options

    @field_serializer("agent")
    def _stated_agent_keys(self, options: AgentOptions) -> dict[str, Json]:
        # A back end refuses some keys only where the rule states them.
        return options.model_dump(mode="json", exclude_unset=True)

    @model_validator(mode="after")
    def _has_goal_or_actions(self) -> Self:
        if self.goal is None and not self.actions:
            raise InvalidInput('the rule has nothing to do; give it "actions", or a "goal" for an agent')
        if self.goal is not None and self.actions:
            raise InvalidInput('a rule has "goal" or "actions", not both; move the actions to "on_success"')
        if self.goal is not None and not self.goal.strip():
            raise InvalidInput('"goal" is empty; say what the agent must achieve')
        return self

    def all_actions(self) -> tuple[Action, ...]:
        return (*self.actions, *self.on_success, *self.on_failure, *self.on_clear)

    def workflow_names(self) -> set[str]:
        """The workflows that the rule names itself."""
        return workflow_names(self.all_actions())

    def describe(self) -> str:
        """The work in plain words, to follow "When ..., "."""
        text = (
            describe_all(self.actions) if self.goal is None else f"have an agent do this: {self.goal.strip()}"
        )
        if self.verify:
            text += "; check that " + " and ".join(check.describe() for check in self.verify)
        follow_ups = {
            "on success": self.on_success,
            "on failure": self.on_failure,
            "when it clears": self.on_clear,
        }
        for occasion, actions in follow_ups.items():
            if actions:
                text += f"; {occasion}, {describe_all(actions)}"
        return text
