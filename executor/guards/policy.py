"""A rule's guards with their defaults filled in, and the place that a match holds in line."""

from dataclasses import dataclass
from enum import StrEnum

from executor.guards.config import Budget, Guards, OnCooldown, Overlap
from reactor_core.timers import Timer

AGENT_RUNS_PER_DAY = 50
AGENT_TOKENS_PER_RUN = 1_000_000


class Reason(StrEnum):
    """Why a run is blocked."""

    COOLDOWN = "cooldown"
    OVERLAP = "overlap"
    SUPERSEDED = "superseded"
    BUDGET = "budget"
    PREFLIGHT = "preflight"
    REJECTED = "rejected"
    EXPIRED = "expired"
    INACTIVE = "inactive"
    LOOP = "loop"
    CLOSED = "closed"


class Stage(StrEnum):
    GATHERING = "gathering"
    AWAITING_APPROVAL = "asking"
    WAITING = "waiting"
    BACKOFF = "resting"
    """Between two attempts: it holds its lane, but no slot."""
    HANDED_OFF = "aside"
    """Its work waits for an outside conversation: it holds neither lane nor slot."""
    RUNNING = "running"
    DONE = "done"


@dataclass(slots=True, eq=False)
class QueueEntry:
    rule: str
    created: float
    lane: str = ""
    """The rule's `key` for this match: cooldown and overlap hold within a lane."""
    entity: str = ""
    """The file or key: a newer match supersedes only one of the same entity."""
    size: int = 0
    gathered: int = 1
    recurs: bool = False
    clearing: bool = False
    manual: bool = False
    """A person asked for it, so it starts even while the rule is paused."""
    insists: bool = False
    """A person approved or retried it, so it waits where another would be skipped or superseded."""
    approved: bool = False
    resumes: bool = False
    """It has started before, so cooldown and active hours are behind it."""
    parked: bool = False
    """It stopped for an approval, so going on is not another run."""
    stage: Stage = Stage.WAITING
    due: float = 0
    """When gathering, asking or resting ends."""
    timer: Timer | None = None


@dataclass(frozen=True, slots=True)
class Policy:
    rule: str
    guards: Guards
    budget: Budget
    needs_approval: bool = False
    starts_agent: bool = False
    hands_over: bool = False
    """Its agent is an outside conversation, which takes none of the daemon's agent slots or tokens."""

    @property
    def runs_agent(self) -> bool:
        return self.starts_agent and not self.hands_over

    def overlap(self, ticket: QueueEntry) -> Overlap:
        overlap = self.guards.overlap or (Overlap.SKIP if ticket.recurs else Overlap.QUEUE)
        if (ticket.insists or ticket.clearing) and overlap is not Overlap.PARALLEL:
            return Overlap.QUEUE
        return overlap

    def skips_in_cooldown(self, ticket: QueueEntry) -> bool:
        if ticket.insists:
            return False
        return (
            ticket.recurs if self.guards.on_cooldown is None else self.guards.on_cooldown is OnCooldown.SKIP
        )


def agent_budget(stated: Budget, scheduled_per_day: int | None) -> Budget:
    """The budget of a rule that starts an agent: never unlimited."""
    defaults = {
        "runs_per_day": max(AGENT_RUNS_PER_DAY, scheduled_per_day or 0),
        "tokens_per_run": AGENT_TOKENS_PER_RUN,
    }
    return stated.model_copy(update={key: n for key, n in defaults.items() if getattr(stated, key) is None})
