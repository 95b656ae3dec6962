"""An unfinished run, the changes of status that it may make, and its stored form."""

from dataclasses import dataclass, field, fields

from conditions.values import literal
from executor.guards.ledger import Spend
from executor.guards.policy import QueueEntry, Stage, StartKind
from executor.outcome import Checkpoint
from executor.spec.request import Plan
from reactor.store.records import RunRecord, Status, run_id
from reactor.store.tables import Row
from reactor_core.event import Event, Json
from reactor_core.parsing.json_text import clip, dump, undump
from reactor_core.trace import Step, StepKind

_STOPS = {Status.FAILED, Status.BLOCKED, Status.CANCELLED}
_UNDER_WAY = {Status.QUEUED, Status.AWAITING_APPROVAL, Status.RUNNING, Status.VERIFYING, Status.SUCCEEDED}
TRANSITIONS: dict[Status, set[Status]] = {
    Status.QUEUED: {Status.AWAITING_APPROVAL, Status.RUNNING, Status.BLOCKED, Status.CANCELLED},
    Status.AWAITING_APPROVAL: {Status.QUEUED, Status.RUNNING, *_STOPS},
    Status.RUNNING: _UNDER_WAY | _STOPS,
    Status.VERIFYING: _UNDER_WAY | _STOPS,
    Status.SUCCEEDED: set(),
    Status.FAILED: set(),
    Status.BLOCKED: set(),
    Status.CANCELLED: set(),
}
"""A manual retry is no transition: it makes a new `Run` under the same number."""

NO_PROGRESS = Checkpoint()
_ITEM_SHOWN = 200
ADDED_PARTS = "added "


@dataclass(slots=True)
class RunInput:
    """The large part of a run. In a long queue it stays on disk until the run starts."""

    events: list[Event]
    variables: dict[str, Json]
    checkpoint: Checkpoint = NO_PROGRESS


@dataclass(slots=True, eq=False)
class Run(QueueEntry):
    """A match and what has become of it. Anyone may read one, and only the `RunManager` changes it."""

    number: int = 0
    rule_id: str = ""
    """Tells the rule that matched it from any other of that name. Runs of release 0.1.0 have none."""
    events: list[int] = field(default_factory=list)
    batched: bool = False
    batch_revision: str = ""
    """The plan under which a batch has gathered. It is used if the rule no longer has `guards.batch`."""
    one_time: bool = True
    """Its match will not come again by itself. `recurs` is cleared once a run has waited, and this is not."""
    depth: int = 0
    """How many runs in a row led to its event."""
    subject: str = ""
    """The file that its event is about."""
    item_number: int = 0
    """Under `for_each`, which of its event's `item_count` items it is for, from 1."""
    item_count: int = 0
    input: RunInput | None = None
    plan: Plan | None = None
    revision: str = ""
    """The stored plan that it is pinned to, from its first approval request or start."""

    status: Status = Status.QUEUED
    started: float | None = None
    finished: float | None = None
    attempts: int = 0
    attempt_started: float = 0
    worked: float | None = None
    """The seconds that its ended attempts took."""
    asks: list[dict[str, Json]] | None = None
    """The tool calls, the change or the action that waits for approval."""
    match_ended: bool = False
    """Its edge has ended, so the owner is asked about none of its actions."""

    reason: str | None = None
    failure: str | None = None
    summary: str = ""
    message: str = ""
    output: Json = None
    """The agent's result, in the shape of the `output` key."""
    last_input: RunInput | None = None
    changes: tuple[Json, ...] = ()
    """With `last_input`, what observers are told of a run that ends. Neither is stored or kept after that."""
    quiet: bool = False
    """The agent had nothing to report."""
    handed_over: bool = False
    """An external conversation took the work, so the summary is not an answer."""
    unresolved: bool = False
    """It has ended, and waits for the owner to retry or dismiss it."""
    count: int = 1
    """How many blocked matches it stands for."""

    spend: Spend = field(default_factory=Spend)
    """Since the last manual retry, which gets the limits of a new run."""
    earlier_attempts: int = 0
    earlier_tokens: int = 0
    earlier_cost: float = 0
    manual_retry: bool = False
    """The failure in its stored checkpoint no longer applies."""

    reply_to: str = ""
    """The id of the run whose conversation it goes on with."""

    steps: list[Step] | None = None
    """The part of its trace that is not yet stored."""
    trace_rows: int = 0
    transcript_rows: int = 0
    conversation_start: int = 0
    """The last entry of its transcript that is complete in itself."""
    has_parts: bool = False
    stored_status: Status | None = None
    erased: bool = False
    """It has no row: its delivery was refused, or an earlier run counts its block."""

    @property
    def id(self) -> str:
        return run_id(self.number)

    @property
    def tokens(self) -> int:
        return self.earlier_tokens + self.spend.tokens

    def row(self) -> Row:
        """The run as a row of the `runs` table."""
        # After a success, only a reply and the list of a batch's events need the state.
        keeps_state = self.status is not Status.SUCCEEDED or self.transcript_rows or len(self.events) > 1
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
            _encode_state(self) if keeps_state else None,
            int(self.unresolved),
            None if self.output is None else dump(self.output),
            self.worked,
        )

    @classmethod
    def from_record(cls, record: RunRecord) -> "Run":
        """A stored run, as it was."""
        state = _decode_state(record.state)
        return cls(
            record.rule,
            record.created,
            number=record.number,
            status=record.status,
            stored_status=record.status,
            reason=record.reason,
            failure=record.failure,
            count=record.count,
            summary=record.summary,
            message=record.message,
            output=record.output and undump(record.output),
            attempts=record.attempts,
            started=record.started,
            finished=record.finished,
            worked=record.worked,
            spend=Spend(
                tokens=record.tokens - state.get("earlier_tokens", 0),
                cost=record.cost - state.get("earlier_cost", 0),
            ),
            **state,
        )

    @classmethod
    def for_manual_retry(cls, record: RunRecord) -> "Run":
        """A queued run that keeps the number, events, trace and totals of one that has ended."""
        state = _decode_state(record.state)
        return cls(
            record.rule,
            record.created,
            number=record.number,
            stored_status=record.status,
            count=record.count,
            started=record.started,
            attempts=record.attempts,
            worked=record.duration,
            earlier_attempts=record.attempts,
            earlier_tokens=record.tokens,
            earlier_cost=record.cost,
            manual=True,
            never_skip=True,
            manual_retry=True,
            **{name: state[name] for name in _KEPT_BY_RETRY if name in state},
        )

    def for_reply(self, now: float) -> "Run":
        """A new run with the events of this one."""
        same = {name: getattr(self, name) for name in ("lane", "entity", "size", "gathered", "batched")}
        return Run(
            self.rule, now, events=[*self.events], manual=True, never_skip=True, reply_to=self.id, **same
        )

    def for_item(self, number: int, variables: dict[str, Json], now: float) -> "Run":
        """A run for another item of the event of this retried run."""
        return Run(
            self.rule,
            now,
            lane=self.lane,
            entity=self.entity,
            size=self.size,
            manual=True,
            never_skip=True,
            events=list(self.events),
            item_number=number,
            item_count=self.item_count,
            steps=[
                Step(now, StepKind.RETRY, f"from the retry of {self.id}"),
                item_step(number, self.item_count, variables, now),
            ],
        )


def item_step(number: int, count: int, variables: dict[str, Json], now: float) -> Step:
    """The step of a trace that says which item the run is for."""
    item = literal(clip(variables["item"], _ITEM_SHOWN))
    return Step(now, StepKind.CONDITION, f"item {number} of {count}: {item}", True)


def added_part(event: int) -> str:
    """The name of the stored part that holds the items which `added` found in an event."""
    return f"{ADDED_PARTS}{event:015}"


_KEPT_BY_RETRY = (
    *("lane", "entity", "size", "gathered", "clearing", "events", "batched", "has_parts", "trace_rows"),
    *("transcript_rows", "conversation_start", "reply_to"),
    *("one_time", "rule_id", "item_number", "item_count"),
)

# The keys and values of the `state` column are part of the database format.
_STORED_KEYS = {
    **{name: name for name in _KEPT_BY_RETRY},
    **{name: name for name in ("recurs", "manual", "approved", "due", "depth", "revision", "asks")},
    **{name: name for name in ("earlier_attempts", "earlier_tokens", "earlier_cost")},
    **{name: name for name in ("retries", "batch_revision", "match_ended")},
    "never_skip": "insists",
    "manual_retry": "afresh",
}
_STORED_FIELDS = tuple(
    (each.name, _STORED_KEYS[each.name], each.default) for each in fields(Run) if each.name in _STORED_KEYS
)
_STAGES = {
    "gathering": Stage.GATHERING,
    "asking": Stage.AWAITING_APPROVAL,
    "waiting": Stage.WAITING,
    "running": Stage.RUNNING,
    "resting": Stage.BACKOFF,
    "aside": Stage.HANDED_OFF,
    "done": Stage.DONE,
}
_STORED_STAGES = {stage: stored for stored, stage in _STAGES.items()} | {Stage.POSTPONED: "resting"}


def _encode_state(run: Run) -> bytes:
    state = {key: value for name, key, default in _STORED_FIELDS if (value := getattr(run, name)) != default}
    state["stage"] = _STORED_STAGES[run.stage]
    if run.has_started:
        state.update(resumes=True, parked=run.continues_attempt)
    return dump(state)


def _decode_state(encoded: bytes | None) -> dict[str, Json]:
    """Keyword arguments for `Run`."""
    stored = undump(encoded or b"{}")
    state = {name: stored[key] for name, key in _STORED_KEYS.items() if key in stored}
    stage = _STAGES[stored.get("stage", "waiting")]
    if stored.get("parked"):
        stage = Stage.POSTPONED if stage is Stage.BACKOFF else stage
        return state | {"stage": stage, "next_start": StartKind.CONTINUE}
    return state | {
        "stage": stage,
        "next_start": StartKind.RETRY if stored.get("resumes") else StartKind.FIRST,
    }
