"""Sending one run, or the runs of a rule, through the guards again."""

from collections import Counter

from typing_extensions import TypedDict

from conditions.items import ADDED, why_no_items
from executor.guards.policy import Reason
from reactor.engine.events.items import item_variables
from reactor.engine.runs.run import Run
from reactor.operations.base import Call, operation, wait_until_stored
from reactor.operations.runs import find_run, stored_view
from reactor.operations.views import RunView
from reactor.runtime import Runtime
from reactor.store.reads import RunFilter
from reactor.store.records import RunRecord, Status
from reactor_core import clock
from reactor_core.errors import Conflict, InvalidInput, Overloaded
from reactor_core.event import Json

_RETRY_BATCH_SIZE = 300
_READ_BATCH_SIZE = 1000
_RETRYABLE = (Status.FAILED, Status.BLOCKED, Status.CANCELLED)
_NEVER_RETRIED = (Reason.REJECTED, Reason.SUPERSEDED, Reason.WITHDRAWN, Reason.PAUSED, Reason.ITEMS)
_SKIPS = (Reason.COOLDOWN, Reason.OVERLAP, Reason.INACTIVE)
_PRUNED = "is no longer in the history; use `reactor run` with a payload"


class NotRetried(TypedDict):
    """How many runs could not be retried for one cause, or were blocked again at once."""

    count: int
    why: str


class RetriedRuns(TypedDict):
    """The ids of the runs of one rule that are under way again, and why any others are not."""

    rule: str
    retried: list[str]
    not_retried: list[NotRetried]


@operation("POST", "/api/runs/{id}/retry")
async def retry_run(call: Call, id: str) -> RunView:
    """Sends a failed, blocked or cancelled run through the guards again, with its own event."""
    async with call.runtime.retry_lock:
        await wait_until_stored(call.runtime)
        record = await find_run(call.runtime, id)
        if await _without_events(call.runtime, [record]):
            raise Conflict(f"the event of {id} {_PRUNED}")
        items = await _refused_items(call.runtime, record)
        call.runtime.runs.retry(record, clock.now(), items)
    return await stored_view(call.runtime, id)


@operation("POST", "/api/rules/{name}/retry")
async def retry_rule(call: Call, name: str, status: Status | None = None) -> RetriedRuns:
    """Retries a rule's blocked runs and its failed one-time runs, oldest first, unless they were dismissed.

    With a `status`, it takes all runs that have it. Rejected, superseded and withdrawn runs always stay.
    """
    runtime = call.runtime
    runtime.registry.get(name)
    if status and status not in _RETRYABLE:
        raise InvalidInput(f"a run that is {status} cannot be retried; use failed, blocked or cancelled")
    async with runtime.retry_lock:
        await wait_until_stored(runtime)
        statuses = [status] if status else [Status.FAILED, Status.BLOCKED]
        records = [record for each in statuses for record in await _read_all(runtime, name, each)]
        allowed = (each for each in records if each.reason not in _NEVER_RETRIED)
        wanted = allowed if status else filter(_is_retried_by_default, allowed)
        return await _retry_all(runtime, name, sorted(wanted, key=lambda record: record.number))


async def _refused_items(runtime: Runtime, record: RunRecord) -> list[dict[str, Json]]:
    """The items that the rule now finds in a list that it refused, unless a later event will bring them."""
    if record.reason != Reason.ITEMS or not Run.from_record(record).one_time:
        return []
    stored, live = await runtime.reads.events([record.event]), runtime.runs.rules.get(record.rule)
    if not (stored and live and live.for_each) or live.for_each == ADDED:
        return []
    event = stored[0].event
    if not (items := item_variables(live.for_each, event.payload, {}, runtime.settings.limits)):
        raise Conflict(why_no_items(live.for_each, event))
    return items


async def _read_all(runtime: Runtime, name: str, status: Status) -> list[RunRecord]:
    records: list[RunRecord] = []
    while batch := await runtime.reads.runs(
        RunFilter(rules=[name], status=status, before=records[-1].number if records else None),
        _READ_BATCH_SIZE,
    ):
        records += batch
    return records


def _is_retried_by_default(record: RunRecord) -> bool:
    """False for a run that was dismissed, and for a failed one whose match comes again by itself."""
    if record.unresolved or record.reason in _SKIPS:
        return True
    return record.status is Status.BLOCKED and not Run.from_record(record).one_time


async def _retry_all(runtime: Runtime, name: str, records: list[RunRecord]) -> RetriedRuns:
    retried: list[str] = []
    causes: Counter[str] = Counter()
    for first in range(0, len(records), _RETRY_BATCH_SIZE):
        batch = records[first : first + _RETRY_BATCH_SIZE]
        pruned = await _without_events(runtime, batch)
        for record in batch:
            try:
                if record.number in pruned:
                    raise Conflict(f"the event {_PRUNED}")
                run = runtime.runs.retry(record, clock.now())
            except (Conflict, Overloaded) as refusal:
                causes[str(refusal)] += 1
                continue
            if run.status is Status.BLOCKED:
                causes[run.message] += 1
            else:
                retried.append(run.id)
        await wait_until_stored(runtime)
    not_retried = [NotRetried(count=count, why=why) for why, count in causes.items()]
    return {"rule": name, "retried": retried, "not_retried": not_retried}


async def _without_events(runtime: Runtime, records: list[RunRecord]) -> set[int]:
    """The numbers of the runs that have lost an event to pruning."""
    events = {record.number: Run.from_record(record).events for record in records}
    kept = await runtime.reads.kept_events([event for each in events.values() for event in each])
    return {number for number, needed in events.items() if not kept.issuperset(needed)}
