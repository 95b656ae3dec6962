"""A rule or workflow together with where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from executor.spec.work import workflow_names
from reactor.rules.schema import Rule, Workflow
from reactor.rules.tasks import is_task_id
from reactor_core.event import Json
from reactor_core.sandbox import Sandbox
from reactor_core.services import Services


class Origin(StrEnum):
    """Who wrote a rule or workflow: the owner in a file, the owner through the API, or an agent."""

    FILE = "file"
    OWNER = "owner"
    AGENT = "agent"


class ConfirmationState(StrEnum):
    """Whether a rule may run, or waits for the owner to agree."""

    ACCEPTED = "accepted"
    UNCONFIRMED = "unconfirmed"
    """An agent asked for more than it may have, and the owner has yet to confirm it."""
    SUGGESTED = "suggested"


@dataclass(frozen=True, slots=True)
class RequestedPermissions:
    """What an agent's rule or workflow asks for, as found when it was defined. The fields are stored."""

    needs: tuple[str, ...] = ()
    """Each thing that is off the allow-list, in words for the owner."""
    needs_with_agent: tuple[str, ...] = ()
    """Those that count only while the rule starts an agent, which a workflow can change."""
    workspace: Path | None = None
    """Resolved once, so that a symlink made later cannot move it."""
    watched: Path | None = None
    """The watched file or folder, if it lies outside the workspace."""


@dataclass(frozen=True, slots=True)
class Grant:
    """What the owner saw, and confirmed."""

    text_digest: str
    needs: frozenset[str]


@dataclass(frozen=True, slots=True)
class Provenance:
    """Where a rule or workflow came from, and what it may do. The names of the fields are stored."""

    origin: Origin
    base: Path
    """The folder that relative paths start from."""
    file: Path | None = None
    session: str | None = None
    standing: ConfirmationState = ConfirmationState.ACCEPTED
    confined: bool = False
    """All of its commands run in the sandbox."""
    claim: RequestedPermissions = RequestedPermissions()
    grant: Grant | None = None
    hears_since: float = 0
    """When an agent's rule got its hook or its glob of rules. Earlier events were meant for another rule."""

    def same_owner(self, other: "Provenance") -> bool:
        """Whether both come from agents of one session or one folder."""
        agents = self.origin is other.origin is Origin.AGENT
        return agents and (self.session == other.session or self.base == other.base)


@dataclass(frozen=True, slots=True)
class WorkflowDefinition:
    """A valid workflow, with its text as data and its provenance."""

    workflow: Workflow
    document: Json
    provenance: Provenance


@dataclass(frozen=True, slots=True)
class Definition:
    """A valid rule, with its text as data and its provenance."""

    rule: Rule
    document: dict[str, Json]
    """As its author wrote it."""
    provenance: Provenance
    line: int | None = None
    """Where it begins in its file."""

    @property
    def workspace(self) -> Path | None:
        """The folder where the rule works. None stands for the rule's private folder, or for a clone."""
        if self.provenance.claim.workspace is not None:
            return self.provenance.claim.workspace
        if (keys := self.rule.workspace) is not None:
            return (
                None if keys.path is None else (self.provenance.base / Path(keys.path).expanduser()).resolve()
            )
        if self.rule.goal is None or self.provenance.origin is Origin.AGENT:
            return self.provenance.base
        return None

    @property
    def prompts_in_private_folder(self) -> bool:
        """A task or an agent's rule was defined for the folder that its author was in. A file names one."""
        stated = self.rule.workspace is not None or self.rule.goal is not None
        return not (stated or self.provenance.origin is Origin.AGENT or is_task_id(self.rule.name))

    def usable_workflows(self, workflows: Mapping[str, WorkflowDefinition]) -> dict[str, WorkflowDefinition]:
        """Those that it reaches and may run. What an agent wrote must not run with the owner's powers."""
        if not workflows:
            return {}
        return reachable_workflows(self.rule, workflows, by_agents=self.provenance.origin is Origin.AGENT)

    @property
    def source_folder(self) -> Path:
        """The folder that a confined rule's source is held to."""
        return self.provenance.claim.watched or self.workspace or self.provenance.base

    def source_sandbox(self, services: Services) -> Sandbox | None:
        """The sandbox for a confined rule's source: its workspace, and what the owner has granted."""
        provenance, options = self.provenance, self.rule.agent
        if not provenance.confined:
            return None
        return services.sandbox(
            self.rule.name,
            self.source_folder,
            network=options.network,
            read=[provenance.base / Path(path).expanduser() for path in options.read],
            write=[provenance.base / Path(path).expanduser() for path in options.write],
            pinned=True,
        )


def reachable_workflows(
    rule: Rule, workflows: Mapping[str, WorkflowDefinition], *, by_agents: bool
) -> dict[str, WorkflowDefinition]:
    """The workflows that the rule runs, directly or through others. `by_agents` includes those of agents."""
    reached: dict[str, WorkflowDefinition] = {}
    names = sorted(rule.workflow_names())
    for name in names:
        found = workflows.get(name)
        if found and (by_agents or found.provenance.origin is not Origin.AGENT):
            reached[name] = found
            names += sorted(workflow_names(found.workflow.actions).difference(names))
    return reached
