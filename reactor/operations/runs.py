"""Reading runs, and approving, rejecting and cancelling them."""

import re
from collections.abc import Callable, Collection
from typing import Annotated, Literal, NotRequired, cast

from pydantic import Field
from typing_extensions import TypedDict

from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.review import pending_action
from reactor.engine.runs.run import Run
from reactor.insight.views import EventView, Timestamp, WorkStepView, event_view, work_views
from reactor.operations.base import Call, operation, wait_until_stored
from reactor.operations.change_views import ChangedFileView, RunChangeView, run_change_view
from reactor.operations.periods import parse_moment
from reactor.operations.running_commands import RunningCommandView, command_views
from reactor.operations.views import RunView, current_run_view, has_words, timestamp
from reactor.permissions.ownership import Role
from reactor.runtime import Runtime
from reactor.store.reads import RunFilter
from reactor.store.records import RunRecord, Status, run_id, run_number
from reactor_core import clock
from reactor_core.clock import rfc3339
from reactor_core.errors import Conflict, FailureClass, NotFound, ReactorError
from reactor_core.event import Json
from reactor_core.trace import Step, StepKind

_READ_BATCH_SIZE = 1000


class TraceStepView(TypedDict):
    """One step of a run's trace. The keys of `data` depend on its kind."""

    time: Timestamp
    kind: StepKind
    text: str
    ok: bool | None
    data: dict[str, Json]


class ToolCallView(TypedDict):
    """A tool call that an agent may make only with the owner's approval."""

    tool: str
    arguments: Json


class ReviewedChange(TypedDict):
    """A change in words, where it would go, and why it waits. Its files and diff are cut to a limit."""

    to: str
    change: str
    reasons: list[str]
    files: list[ChangedFileView]
    more_files: NotRequired[int]
    commits: NotRequired[list[str]]
    diff: str


class ReviewView(TypedDict):
    """A change that waits for the owner's review. `change` names the step that made it."""

    tool: Literal["apply", "publish"]
    change: str
    arguments: ReviewedChange


class ApprovalView(TypedDict):
    """What the owner is asked to approve: tool calls, a change, or the run's work. An agent sees none."""

    expires_at: Timestamp
    calls: NotRequired[list[ToolCallView | ReviewView]]
    work: NotRequired[list[WorkStepView]]


class RunWithChange(RunView, RunChangeView):
    """A run, with the files that it changed and what has become of them."""


class RunDetail(RunWithChange):
    """One run in full. `event` is null once the event has been pruned."""

    event: NotRequired[EventView | None]
    earlier_events: NotRequired[list[EventView]]
    """The other events of a batch, oldest first. `event` is its last."""
    running_commands: NotRequired[list[RunningCommandView]]
    approval: NotRequired[ApprovalView | None]
    trace: NotRequired[list[TraceStepView]]


@operation("GET", "/api/runs", Role.AGENT)
async def list_runs(
    call: Call,
    *,
    rule: str | None = None,
    search: str = "",
    status: Status | None = None,
    failure: FailureClass | None = None,
    before: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Field(ge=1, le=1_000_000)] = 50,
) -> list[RunView]:
    """Runs, newest first. For the next page, pass the last id as `before`.

    `search` is a run's id, a rule's name, or words that a rule must have.
    `since` and `until` bound the time at which a run was created. Each is a duration or a date.
    """
    now, zone = clock.now(), call.runtime.zone
    start, end = (parse_moment(each, zone, now) if each else None for each in (since, until))
    reads, visibility = call.runtime.reads, call.visibility()
    views: list[RunView] = []
    below = run_number(before) if before else None
    rules: Collection[str] | None = None if rule is None else [rule]
    only, search = None, search.strip()
    if re.fullmatch(r"run-\d+", search):
        only = run_number(search)
    elif search:
        rules = [name for name in _rules_found(call.runtime, search) if rule in (None, name)]
    while len(views) < limit:
        wanted = RunFilter(
            rules=rules,
            number=only,
            status=status,
            failure=failure and failure.value,
            before=below,
            since=start,
            until=end,
        )
        records = await reads.runs(wanted, size := min(limit - len(views), _READ_BATCH_SIZE))
        views += [visibility.run(current_run_view(call.runtime, record)) for record in records]
        if len(records) < size:
            break
        below = records[-1].number
    if not views and rule is not None and not await reads.latest_runs([rule]):
        call.runtime.registry.get(rule)  # Raises for a name that no rule has had.
    return views


def _rules_found(runtime: Runtime, search: str) -> list[str]:
    """The text itself is among them, since a rule that is gone may still have runs."""
    rules = runtime.registry.rules
    others = () if search in rules else (name for name, live in rules.items() if has_words(live, search))
    return [search, *others]


@operation("GET", "/api/runs/{id}", Role.AGENT)
async def run_trace(call: Call, id: str) -> RunDetail:
    """One run with its event and trace; while it awaits approval, also exactly what would run."""
    runtime = call.runtime
    record = await find_run(runtime, id)
    steps = await trace_views(runtime, record.number)
    numbers = Run.from_record(record).events or [record.event]
    events = {each.number: event_view(each.event) for each in await runtime.reads.events(numbers)}
    with_change = await run_with_change(runtime, record)
    run = runtime.runs.open.get(record.number)
    view: RunDetail = {
        **with_change,
        "event": events.pop(record.event, None),
        "earlier_events": list(events.values()),
        "running_commands": command_views(runtime, record.number),
        "approval": await _approval_view(runtime, run)
        if run and run.status is Status.AWAITING_APPROVAL
        else None,
        "trace": steps,
    }
    return call.visibility().run(view)


@operation("POST", "/api/runs/{id}/approve")
async def approve_run(call: Call, id: str, expires_at: str | None = None) -> RunView:
    """Lets this one run, or the tool calls that it waits on, go ahead.

    With the `expires_at` of the question that was shown, it approves no later question of the run.
    """
    run = await _unchanged_question(call.runtime, id, expires_at, "approved")
    call.runtime.runs.approve(run, clock.now(), via=call.caller.via)
    return await stored_view(call.runtime, id)


@operation("POST", "/api/runs/{id}/reject")
async def reject_run(
    call: Call, id: str, why: Annotated[str, Field(max_length=500)] = "", expires_at: str | None = None
) -> RunView:
    """Blocks a run that awaits approval. With `expires_at`, it answers only the question that was shown."""
    run = await _unchanged_question(call.runtime, id, expires_at, "rejected")
    call.runtime.runs.reject(run, why, clock.now(), via=call.caller.via)
    await call.runtime.runner.wait_until_stopped(run)
    return await stored_view(call.runtime, id)


@operation("POST", "/api/runs/{id}/cancel")
async def cancel_run(call: Call, id: str) -> RunView:
    """Ends an unfinished run, and answers when its processes are gone."""
    run = await _unfinished(call.runtime, id)
    call.runtime.runs.stop(run, Stop(f"cancelled by the {call.caller.role}"), clock.now())
    await call.runtime.runner.wait_until_stopped(run)
    return await stored_view(call.runtime, id)


async def find_run(runtime: Runtime, id: str) -> RunRecord:
    if record := await runtime.reads.run(number := run_number(id)):
        return record
    raise NotFound(f"there is no {run_id(number)}; `reactor history` lists the runs")


async def run_with_change(runtime: Runtime, record: RunRecord) -> RunWithChange:
    return {**current_run_view(runtime, record), **await run_change_view(runtime, record)}


async def trace_views(runtime: Runtime, run: int) -> list[TraceStepView]:
    """A step that says that work has started is left out once a later step has the result."""
    steps = await runtime.reads.trace(run)
    last_result = max((at for at, step in enumerate(steps) if not step["data"].get("running")), default=0)
    shown = (step for at, step in enumerate(steps) if at > last_result or not step["data"].get("running"))
    return [
        {
            "time": rfc3339(step["time"]),
            "kind": step["kind"],
            "text": step["text"],
            "ok": step["ok"],
            "data": step["data"],
        }
        for step in map(_with_review_text, shown)
    ]


async def trace_appender(runtime: Runtime, record: RunRecord, kind: StepKind) -> Callable[[str], None]:
    """Gives a function that adds a line to the trace of an ended run. That function reads nothing."""
    row, steps = await runtime.reads.last_trace_row(record.number)

    def trace(text: str) -> None:
        steps.append(Step(clock.now(), kind, runtime.services.environment.redact(text), True))
        runtime.runs.rewrite_trace_row(row, steps)
        runtime.updates.run_changed(Run.from_record(record), is_new=False)

    return trace


def _with_review_text(step: dict[str, Json]) -> dict[str, Json]:
    """A review is stored like the approval of a tool call. The step before it has the files."""
    if step["kind"] == StepKind.APPROVAL and any("change" in call for call in step["data"].get("calls", ())):
        return step | {"text": "the change waits for the owner's review", "data": {}}
    return step


async def _unfinished(runtime: Runtime, id: str) -> Run:
    if run := runtime.runs.open.get(run_number(id)):
        return run
    await wait_until_stored(runtime)
    record = await find_run(runtime, id)
    cause = f" ({record.reason})" if record.reason else ""
    raise Conflict(f"{run_id(record.number)} has already ended as {record.status}{cause}")


async def _unchanged_question(runtime: Runtime, id: str, expires_at: str | None, answer: str) -> Run:
    run = await _unfinished(runtime, id)
    if expires_at not in (None, timestamp(run.due)):
        raise Conflict(f"{run.id} has moved on since it was shown, so nothing was {answer}; look again")
    return run


async def stored_view(runtime: Runtime, id: str) -> RunView:
    await wait_until_stored(runtime)
    return current_run_view(runtime, await find_run(runtime, id))


async def _approval_view(runtime: Runtime, run: Run) -> ApprovalView:
    calls: list[ToolCallView | ReviewView] = [
        cast(ReviewView, ask)
        if "change" in ask
        else ToolCallView(tool=ask["tool"], arguments=ask["arguments"])
        for ask in run.asks or ()
        if "work" not in ask
    ]
    question: ApprovalView = {"expires_at": rfc3339(run.due), "calls": calls, "work": []}
    if action := pending_action(run):
        question["work"] = cast(list[WorkStepView], action)
    elif not run.asks:
        try:
            question["work"] = work_views(runtime.executor, await runtime.request_builder.build(run))
        except ReactorError as error:
            question["work"] = [{"kind": "error", "text": str(error)}]
    return question
