"""The `run` source: another rule's run has ended. The daemon emits for it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from reactor_core.fields import PlainText, some_of
from sources.base import Source, SourceAccess

_ENDINGS = ("succeeded", "failed", "blocked", "cancelled")


class RunFinished(Source):
    """Fires when a run of another rule ends."""

    kind: Literal["run"] = "run"
    rule: Annotated[PlainText, Field(min_length=1)]
    status: Annotated[tuple[str, ...], some_of("status", _ENDINGS)] = ("succeeded",)

    managed = False
    is_passive = True
    uses_folder = False

    def describe(self) -> str:
        return f'a run of "{self.rule}" ends as {" or ".join(self.status)}'

    def followed_rule(self) -> str:
        return self.rule

    def follows_status(self, status: str) -> bool:
        return status in self.status

    def required_access(self, base: Path) -> SourceAccess:
        return SourceAccess()
