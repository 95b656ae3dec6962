"""The keys of a rule that say what a run does."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    field_serializer,
    field_validator,
    model_validator,
)

from conditions.parse import mistake_at
from executor.actions.base import Action, ActionList, describe_all
from executor.actions.prompt import PromptAction
from executor.actions.session import SessionKey
from executor.actions.workflow import WorkflowAction
from executor.agents.base import BACKENDS
from executor.agents.options import AgentOptions
from executor.checks.base import CheckList
from executor.host import is_external
from executor.output.shape import OutputKey, Shape, describe_shape
from executor.spec.requires import Requires
from executor.workspace.config import PublishKeys, WorkspaceKey
from reactor_core.config import Config
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.fields import Duration, PlainText, one_or_many
from reactor_core.templates import PromptTemplate

# Shared by all rules that leave the key out, and made without building the models' validators.
_DEFAULT_AGENT = AgentOptions.model_construct()
_NO_REQUIREMENTS = Requires.model_construct()

NO_APPROVAL_IN_SETUP = '"setup" cannot wait for approval; put "risk: high" on the rule'


def _valid_globs(globs: tuple[str, ...]) -> tuple[str, ...]:
    from executor.workspace.protect import check_globs

    check_globs(globs)
    return globs


def _no_switch(written: object) -> object:
    if isinstance(written, bool):
        raise InvalidInput("this is a list of files; write [] for none, or leave it out for the usual ones")
    return written


Globs = Annotated[
    tuple[PlainText, ...], AfterValidator(_valid_globs), one_or_many(str), BeforeValidator(_no_switch)
]


def workflow_names(actions: Iterable[Action]) -> set[str]:
    return {action.name for action in actions if isinstance(action, WorkflowAction)}


class Work(Config):
    """The goal or actions of a rule, with its checks, follow-ups and retries."""

    workspace: WorkspaceKey | None = Field(None, description="the folder or repository to work in")
    setup: ActionList = Field(
        (), description="run before the goal; what they write is not part of its change"
    )
    goal: PromptTemplate | None = Field(None, description="what an agent must achieve; or give actions")
    actions: ActionList = Field((), description="fixed steps, run in order; or give a goal")
    session: SessionKey | None = Field(None, description="a lasting conversation for the goal")
    output: OutputKey | None = Field(
        None, description="the shape of the agent's result, as in {severity: [low, high]} or {schema: ...}"
    )
    verify: CheckList = Field((), description="checks that must all pass")
    protect: Globs | None = Field(None, description="files that checks must also pass without changes to")
    review: bool | None = Field(None, description="true: each change waits for approval; false: almost none")
    publish: PublishKeys | None = Field(None, description="for a repo: the branch and pull request")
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
        if self.session and self.goal is None:
            raise mistake_at(("session",), '"session" is for a "goal"; here, put it on the prompt action')
        if is_external(self.session):
            raise mistake_at(("session",), "a DSH conversation takes no goal; use a prompt action")
        return self

    @model_validator(mode="after")
    def _keys_fit_the_workspace(self) -> Self:
        if self.setup and self.goal is None:
            raise mistake_at(
                ("setup",), '"setup" runs before a "goal"; here, put its steps first in "actions"'
            )
        if any(isinstance(action, PromptAction) for action in self.setup):
            raise mistake_at(("setup",), '"setup" cannot hold a prompt; say it in the goal')
        if any(action.risk == "high" for action in self.setup):
            raise mistake_at(("setup",), NO_APPROVAL_IN_SETUP)
        if self.publish and not self.clones:
            raise mistake_at(("publish",), '"publish" pushes a clone; set workspace: {repo: URL}')
        if self.review and self.clones and not self.publish:
            raise mistake_at(
                ("review",), 'the change of a "repo" is only kept; add "publish" to send it somewhere'
            )
        may_prompt = any(isinstance(action, PromptAction | WorkflowAction) for action in self.all_actions())
        for key in (key for key in ("review", "protect") if getattr(self, key)):
            if self.in_place:
                raise mistake_at((key,), f'"{key}" needs a private copy; remove it, or remove in_place')
            if self.goal is None and not (may_prompt or self.clones):
                raise mistake_at(
                    (key,), f'"{key}" is about an agent\'s change, and this rule starts no agent'
                )
        return self

    @property
    def prompt_output(self) -> Shape | None:
        """The shape for a prompt that has none of its own. In a rule with a goal, `output` is the goal's."""
        return self.output if self.goal is None else None

    @property
    def clones(self) -> bool:
        return self.workspace is not None and self.workspace.repo is not None

    @property
    def in_place(self) -> bool:
        return self.workspace is not None and self.workspace.in_place

    def all_actions(self) -> tuple[Action, ...]:
        return (*self.setup, *self.actions, *self.on_success, *self.on_failure, *self.on_clear)

    def workflow_names(self) -> set[str]:
        """The workflows that the rule names itself."""
        return workflow_names(self.all_actions())

    def change_rules(self) -> dict[str, str]:
        """What the stated keys say of the agent's change, in plain words, by key."""
        rules = {}
        if self.protect is not None:
            protected = ", ".join(self.protect)
            rules["protect"] = (
                f"check again without its changes to {protected}" if protected else "let it change any test"
            )
        if self.review is not None:
            rules["review"] = (
                "wait for your review of the change"
                if self.review
                else "deliver the change unasked, unless it touches served rules"
            )
        if self.publish:
            pull_request = " and open a pull request" * bool(self.publish.pull_request)
            rules["publish"] = f"push it to the branch {self.publish.branch}{pull_request}"
        return rules

    def describe(self) -> str:
        """The work in plain words, to follow "When ..., "."""
        if self.goal is None:
            text = describe_all(self.actions)
        else:  # More words follow, so the goal loses its full stop.
            text = "have an agent do this: " + re.sub(r"(?<=\w)\.$", "", self.goal.strip())
        if self.session:
            text += f"; go on with the session {self.session}"
        if self.output:
            text += f"; require {describe_shape(self.output)}"
        if self.setup:
            text = f"{describe_all(self.setup)}, then {text}"
        if self.workspace and (place := self.workspace.describe()):
            text = f"{place}, {text}"
        if isinstance(self.agent.network, tuple):
            text += f"; let the agent reach only {', '.join(self.agent.network)}"
        if self.agent.mcp:
            text += f"; give the agent the MCP tools of {', '.join(self.agent.mcp)}"
        if self.verify:
            text += "; check that " + " and ".join(check.describe() for check in self.verify)
        text += "".join(f"; {words}" for words in self.change_rules().values())
        follow_ups = {
            "on success": self.on_success,
            "on failure": self.on_failure,
            "when it clears": self.on_clear,
        }
        for occasion, actions in follow_ups.items():
            if actions:
                text += f"; {occasion}, {describe_all(actions)}"
        return text
