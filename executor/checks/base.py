"""What a check is. A new kind is a subclass with its keys as fields and its test in `run`."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from executor.context import Context
from reactor_core.config import Config, Registry, by_kind
from reactor_core.event import Json
from reactor_core.fields import one_or_many
from reactor_core.templates import render_json


@dataclass(frozen=True, slots=True)
class Finding:
    """The result of one check."""

    passed: bool
    text: str
    """What was found, in a line."""
    output: str = ""
    """The evidence: for the trace, and for an agent that may repair its work."""
    details: dict[str, Json] = field(default_factory=dict)


class Check(Config):
    """A hard test of a run's result."""

    kind: str

    runs_commands: ClassVar[bool] = False
    """Preflight then makes sure of the workspace and the sandbox."""
    looks_outside: ClassVar[bool] = False
    """It tests the world outside the workspace, so it runs after an agent's change has been applied."""

    async def prepare(self, context: Context) -> Json:
        """Called once before the work. `run` gets the value back, also after a restart."""
        return None

    async def run(self, context: Context, before: Json) -> Finding:
        """Any exception is a failed check."""
        raise NotImplementedError(f"the {self.kind} check has no run method")

    def preview(self, context: Context) -> dict[str, Json]:
        """What must hold, rendered: `text` is shown to the approver and to the agent."""
        return {"text": self.describe(), "with": render_json(self.model_dump(mode="json"), context.scope)}

    def describe(self) -> str:
        """What must hold in plain words, to follow "check that ..."."""
        return f"the {self.kind} check passes"


CHECKS: Registry[type[Check]] = Registry(
    "check",
    "reactor.checks",
    {
        "file-exists": "executor.checks.file_exists:FileExistsCheck",
        "file-changed": "executor.checks.file_changed:FileChangedCheck",
        "file-contains": "executor.checks.file_contains:FileContainsCheck",
        "command": "executor.checks.command:CommandCheck",
        "http": "executor.checks.http:HttpCheck",
    },
    Check,
)

AnyCheck = Annotated[Check, by_kind(CHECKS)]
CheckList = Annotated[tuple[AnyCheck, ...], one_or_many(AnyCheck, "Check")]
