"""A run while it is unfinished, its allowed changes of status, and its stored form."""

from dataclasses import dataclass, field, fields

from executor.guards.ledger import Spend
from executor.guards.policy import QueueEntry, Stage
from executor.outcome import Checkpoint
from executor.spec.request import Plan
from reactor.store.records import RunRecord, Status, run_id
from reactor.store.tables import Row
from reactor_core.event import Event, Json
from reactor_core.parsing.json_text import dump, undump
from reactor_core.trace import Step

_STOPS = {Status.FAILED, Status.BLOCKED, Status.CANCELLED}
_UNDER_WAY = {Status.QUEUED, Status.AWAITING_APPROVAL, Status.RUNNING, Status.VERIFYING, Status.SUCCEEDED}
TRANSITIONS: dict[Status, set[Status]] = {
    Status.QUEUED: {Status.AWAITING_APPROVAL, Status.RUNNING, Status.BLOCKED, Status.CANCELLED},
    Status.AWAITING_APPROVAL: {Status.QUEUED, Status.RUNNING, *_STOPS},
    Status.RUNNING: _UNDER_WAY | _STOPS,
    Status.VERIFYING: _UNDER_WAY | _STOPS,
    Status.SUCCEEDED: set(),
    Status.FAILED: {Status.QUEUED},
    Status.BLOCKED: {Status.QUEUED},
    Status.CANCELLED: {Status.QUEUED},
}
NO_PROGRESS = Checkpoint()
ADDED_PARTS = "added "


@dataclass(slots=True)
class RunInput:
    """The bulky part of a run. In a long queue it stays on disk until the run starts."""

    events: list[Event]
    variables: dict[str, Json]
    checkpoint: Checkpoint = NO_PROGRESS


@dataclass(slots=True, eq=False)
class Run(QueueEntry):
    number: int = 0
    events: list[int] = field(default_factory=list)
    batched: bool = False
    depth: int = 0
    status: Status = Status.QUEUED
    reason: str | None = None
    failure: str | None = None
    summary: str = ""
    message: str = ""
    count: int = 1
    started: float | None = None
    finished: float | None = None
    attempts: int = 0
    spend: Spend = field(default_factory=Spend)
    """Since the last manual retry, which gets the limits of a run afresh."""
    earlier_attempts: int = 0
    earlier_tokens: int = 0
    earlier_cost: float = 0
    revision: str = ""
    """Set once the work is fixed: when an approval is asked, or the run first starts."""
    asks: list[dict[str, Json]] | None = None
    """The tool calls that wait for approval."""
    afresh: bool = False
    """Retried by hand: the failure in its checkpoint no longer stands."""
    has_parts: bool = False
    trace_rows: int = 0

    subject: str = ""
    """The file that its event is about."""
    plan: Plan | None = None
    cargo: RunInput | None = None
    steps: list[Step] | None = None
    """Not yet stored."""
    announced: Status | None = None
    attempt_started: float = 0
    quiet: bool = False
    handed_over: bool = False
    """An outside conversation took the work, so the summary is no answer."""

    @property
    def id(self) -> str:
        return run_id(self.number)

    @property
    def tokens(self) -> int:
        return self.earlier_tokens + self.spend.tokens

    def row(self) -> Row:
        state = None
        if self.status is not Status.SUCCEEDED:
            state = dump({name: v for name, default in _STATE if (v := getattr(self, name)) != default})
        return (
            self.rule,
            self.created,
            str(self.status),
            self.reason,
            self.failure,
            self.attempts,
            self.tokens,
            self.earlier_cost + self.spend.cost,
            self.count,
            self.started,
            self.finished,
            self.events[-1],
            self.summary,
            self.message,
            state,
        )

    @classmethod
    def of(cls, record: RunRecord) -> "Run":
        run = cls(record.rule, record.created, number=record.number, **undump(record.state or b"{}"))
        run.stage = Stage(run.stage)
        run.status = run.announced = record.status
        run.reason, run.failure, run.count = record.reason, record.failure, record.count
        run.summary, run.message, run.attempts = record.summary, record.message, record.attempts
        run.started, run.finished = record.started, record.finished
        run.spend = Spend(tokens=record.tokens - run.earlier_tokens, cost=record.cost - run.earlier_cost)
        return run


def added_part(event: int) -> str:
    return f"{ADDED_PARTS}{event:015}"


# These names are part of the stored format.
_STORED = {
    *("lane", "entity", "size", "gathered", "recurs", "clearing", "manual", "insists", "approved", "resumes"),
    *("parked", "stage", "due", "events", "batched", "depth", "earlier_attempts", "earlier_tokens"),
    *("earlier_cost", "revision", "asks", "afresh", "has_parts", "trace_rows"),
}
_STATE = tuple((each.name, each.default) for each in fields(Run) if each.name in _STORED)
