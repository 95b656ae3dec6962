"""Runs a named list of actions."""

from typing import Literal

from pydantic import Field

from executor.actions.base import Action
from reactor_core.scalars import Text
from reactor_core.templates import JsonTemplate


class Workflow(Action):
    kind: Literal["workflow"] = "workflow"
    name: Text = Field(min_length=1)
    args: dict[str, JsonTemplate] = Field(default_factory=dict, description="its actions read these as args")

    def describe(self) -> str:
        return f"run the workflow {self.name}"
