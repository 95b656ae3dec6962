"""What the file checks share: finding the file, without being led elsewhere by an event or an agent."""

import os
import re
from pathlib import Path

from pydantic import Field

from executor.checks.base import Check
from executor.context import Context
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.templates import Template, variables

_NOT_FROM_THE_EVENT = frozenset({"env", "vars", "rule", "steps"})
_LITERAL_PREFIX = re.compile(r"(?:[^{]|\{\{\s*(?:env|vars)\.[\w.]+\s*\}\})*")


class FileCheck(Check):
    """The base of the checks that look at one file."""

    path: Template = Field(min_length=1, description="relative to the workspace")

    def requirement(self, path: str) -> str:
        raise NotImplementedError

    def describe(self) -> str:
        return self.requirement(self.path)

    def preview(self, context: Context) -> dict[str, Json]:
        return {"text": self.requirement(context.render(self.path))}

    def locate(self, context: Context) -> tuple[str, Path]:
        """The path as the rule spells it, and where it really leads. Reads the file system."""
        name = context.render(self.path)
        if not name.strip():
            raise Repairable("the path came out empty")
        place = context.place
        path = place.in_copy(self._in_workspace(name, context))
        sandbox = place.command_sandbox()
        if sandbox is None and context.starts_agent and path.is_relative_to(place.path):
            sandbox = place.agent_sandbox()  # The agent of an earlier run may have left a symlink.
        if sandbox is not None:
            if not sandbox.allows(path, write=False):
                raise Repairable(
                    f"{name} leads outside the sandbox; if that is meant, add its folder to agent.read"
                )
            return name, sandbox.on_host(sandbox.resolve(path))
        real = Path(os.path.realpath(path))
        if variables(self.path) - _NOT_FROM_THE_EVENT and not self._stays_in_place(real, context):
            raise Repairable(
                f"the event's text leads {name} out of the workspace; "
                "begin the path with the folder that is meant"
            )
        return name, real

    def _in_workspace(self, name: str, context: Context) -> Path:
        return context.place.path / (Path(name).expanduser() if self.path.startswith("~") else name)

    def _stays_in_place(self, real: Path, context: Context) -> bool:
        """Inside the workspace, the folder that the rule spells out, or that of the watched file."""
        spelt = _LITERAL_PREFIX.match(self.path)
        folder, slash, _ = context.render(spelt[0] if spelt else "").rpartition("/")
        places = [context.place.path, self._in_workspace(folder + slash, context)]
        if isinstance(watched := context.event.meta.get("path"), str) and "change" in context.event.meta:
            places.append((context.base / watched).parent)
        return any(real.is_relative_to(os.path.realpath(place)) for place in places)
