"""A rule or workflow together with where it came from."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from reactor.rules.schema import Rule, Workflow
from reactor_core.event import Json


class Origin(StrEnum):
    FILE = "file"
    OWNER = "owner"
    AGENT = "agent"


class Standing(StrEnum):
    ACCEPTED = "accepted"
    UNCONFIRMED = "unconfirmed"
    """An agent asked for more than it may have, and the owner has yet to confirm it."""
    SUGGESTED = "suggested"


@dataclass(frozen=True, slots=True)
class Provenance:
    origin: Origin
    base: Path
    """The folder that relative paths start from."""
    file: Path | None = None
    session: str | None = None
    standing: Standing = Standing.ACCEPTED
    confined: bool = False
    """All of its commands run in the sandbox."""


@dataclass(frozen=True, slots=True)
class Definition:
    rule: Rule
    document: dict[str, Json]
    """As its author wrote it."""
    provenance: Provenance
    line: int | None = None

    @property
    def workspace(self) -> Path | None:
        """None stands for the rule's private folder."""
        if self.rule.workspace is not None:
            return (self.provenance.base / Path(self.rule.workspace).expanduser()).resolve()
        if self.rule.goal is None or self.provenance.origin is Origin.AGENT:
            return self.provenance.base
        return None


@dataclass(frozen=True, slots=True)
class WorkflowDefinition:
    workflow: Workflow
    document: Json
    provenance: Provenance
