"""A rule's guards with their defaults filled in, and a match as the guards see it."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from executor.guards.config import Budget, Guards, OnBudget, OnCooldown, Overlap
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
    PAUSED = "paused"
    WITHDRAWN = "withdrawn"
    ITEMS = "items"


class Stage(Enum):
    """Where an entry is on its way through the guards."""

    GATHERING = auto()
    """Debounce or batch waits for more events."""
    AWAITING_APPROVAL = auto()
    """It waits for the owner, and holds neither its lane nor a slot."""
    WAITING = auto()
    """It is in its lane's queue."""
    RUNNING = auto()
    BACKOFF = auto()
    """It waits for its next attempt. It holds its lane, but no slot."""
    POSTPONED = auto()
    """Its attempt cannot go on yet, as when no worker is free. It holds its lane, but no slot."""
    HANDED_OFF = auto()
    """Its work waits for an external conversation. It holds neither its lane nor a slot."""
    DONE = auto()


class StartKind(Enum):
    """What the next start of an entry is."""

    FIRST = auto()
    """Its first attempt, to which all guards apply."""
    RETRY = auto()
    """A further attempt, to which cooldown and active hours do not apply."""
    CONTINUE = auto()
    """The rest of an attempt that had to wait. It does not count again."""


@dataclass(slots=True, eq=False)
class QueueEntry:
    """A match as the guards see it. Only the `Dispatcher` changes one."""

    rule: str
    created: float
    lane: str = ""
    """The rule's `key` for this match. Cooldown and overlap apply within a lane."""
    entity: str = ""
    """The file or key. A newer match supersedes only one of the same entity."""
    size: int = 0
    """The bytes of its events."""
    gathered: int = 1
    """How many matches debounce or batch has put into it."""
    recurs: bool = False
    """Its source will report the same thing again, so the guards may skip it."""
    clearing: bool = False
    """Its work is `on_clear`."""
    manual: bool = False
    """A person asked for it, so it starts even while the rule is paused."""
    never_skip: bool = False
    """It is an item, or a person approved or retried it. It waits where another would be dropped."""
    approved: bool = False
    stage: Stage = Stage.WAITING
    next_start: StartKind = StartKind.FIRST
    retries: int = 0
    """How many further attempts it has been given."""
    due: float = 0
    """When its stage ends, if that stage has a time limit."""
    timer: Timer | None = None
    clock_shift: float = 0
    """How far the clock has jumped since `created`."""

    @property
    def has_started(self) -> bool:
        return self.next_start is not StartKind.FIRST

    @property
    def continues_attempt(self) -> bool:
        return self.next_start is StartKind.CONTINUE

    @property
    def counts_as_run(self) -> bool:
        """Whether its next start uses `runs_per_day`. Only one retry is free, so the budget stays a bound."""
        return self.next_start is StartKind.FIRST or (self.next_start is StartKind.RETRY and self.retries > 1)

    @property
    def can_be_superseded(self) -> bool:
        return not (self.never_skip or self.clearing) and self.next_start is StartKind.FIRST


@dataclass(frozen=True, slots=True)
class Policy:
    """A rule's guards, with what follows from its work and its risk."""

    rule: str
    guards: Guards
    budget: Budget
    needs_approval: bool = False
    starts_agent: bool = False
    hands_over: bool = False
    """Its agent is an external conversation, which takes none of the daemon's agent slots or tokens."""
    retry_delay: float = 0
    clears_with_notice: bool = False
    """Its `on_clear` only sends messages, which needs no approval."""

    @property
    def runs_agent(self) -> bool:
        return self.starts_agent and not self.hands_over

    def must_ask(self, entry: QueueEntry) -> bool:
        return self.needs_approval and not entry.approved and not (entry.clearing and self.clears_with_notice)

    def overlap(self, entry: QueueEntry) -> Overlap:
        overlap = self.guards.overlap or (Overlap.SKIP if entry.recurs else Overlap.QUEUE)
        if (entry.never_skip or entry.clearing) and overlap is not Overlap.PARALLEL:
            return Overlap.QUEUE
        return overlap

    def waits_for_budget(self, entry: QueueEntry) -> bool:
        return self.guards.on_budget is OnBudget.DEFER and not entry.recurs

    def skips_in_cooldown(self, entry: QueueEntry) -> bool:
        if entry.never_skip:
            return False
        return entry.recurs if self.guards.on_cooldown is None else self.guards.on_cooldown is OnCooldown.SKIP


def agent_budget(stated: Budget, scheduled_per_day: int | None) -> Budget:
    """The budget of a rule that starts an agent: never unlimited."""
    defaults = {
        "runs_per_day": max(AGENT_RUNS_PER_DAY, scheduled_per_day or 0),
        "tokens_per_run": AGENT_TOKENS_PER_RUN,
    }
    return stated.model_copy(update={key: n for key, n in defaults.items() if getattr(stated, key) is None})
