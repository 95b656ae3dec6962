"""Showing, applying and undoing what a run has changed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from anyio.to_thread import run_sync
from typing_extensions import TypedDict

from executor.excerpt import excerpt
from executor.guards.policy import Reason
from executor.spec.request import RunRequest
from executor.workspace.change import WORK
from reactor.engine.runs.review import pending_review
from reactor.engine.runs.run import Run
from reactor.operations.base import Call, operation, wait_until_stored
from reactor.operations.change_views import (
    ChangeOutline,
    ChangeView,
    change_outline,
    change_view,
    kept_changes,
)
from reactor.operations.needs import dismiss_run
from reactor.operations.patch_text import Encoding, exact_text, readable_text
from reactor.operations.runs import RunWithChange, approve_run, find_run, run_with_change, trace_appender
from reactor.operations.views import redacted, run_view
from reactor.permissions.ownership import Role
from reactor.rules.definition import ConfirmationState
from reactor.rules.identity import digest
from reactor.runtime import Runtime
from reactor.store.records import OPEN, RunRecord, Status, run_id, run_number
from reactor.words import change_subject
from reactor_core.errors import Conflict, Forbidden, NotFound, ReactorError
from reactor_core.parsing.json_text import dump
from reactor_core.trace import StepKind

if TYPE_CHECKING:
    from executor.attempt.kept_changes import KeptChanges
    from executor.workspace.change import Change

_MAX_AGENT_PATCH_LENGTH = 9000


class DiffView(ChangeView):
    """One change of a run, with its patch."""

    run: str
    patch: str | None
    """Null with `stat`."""
    encoding: Encoding
    """`base64` if the patch is not UTF-8."""
    files_without_original: list[str]
    """Files that the patch lacks, since their content before the change is not known."""
    other_changes: list[ChangeOutline]


class ApplyPreview(ChangeView):
    """What an apply would do."""

    run: str
    to: str
    warnings: list[str]
    fingerprint: str
    """Send it with the apply, which then takes only this change, with these warnings."""
    other_changes: list[ChangeOutline]


class UndoPreview(TypedDict):
    """The changes that an undo would take back, oldest first."""

    run: str
    changes: list[ChangeView]


@operation("GET", "/api/runs/{id}/diff", Role.AGENT)
async def run_diff(
    call: Call, id: str, *, step: str | None = None, stat: bool = False, readable: bool = False
) -> DiffView:
    """The agent's change as a patch that `git apply` takes, or the change that waits for a review.

    `stat` leaves the patch out. A `readable` patch has no secrets, and only names binary and very large
    files. An agent always gets that one, cut to a limit.
    """
    runtime, record = call.runtime, await find_run(call.runtime, id)
    if not call.visibility().sees_run(run_view(record)):
        raise Forbidden(f"{run_id(record.number)} is not this session's, so only the owner sees its change")
    kept, change = await change_to_show(runtime, record, step)
    view: DiffView = {
        "run": run_id(record.number),
        **await change_view(kept, change),
        "patch": None,
        "encoding": "utf-8",
        "files_without_original": kept.files_without_original(change),
        "other_changes": other_changes(kept, change),
    }
    view, environment = redacted(runtime, view), runtime.services.environment
    if stat:
        return view
    if readable or call.by_agent:
        text = await run_sync(readable_text, await kept.patch(change, whole=False), environment)
        view["patch"] = excerpt(text, environment, _MAX_AGENT_PATCH_LENGTH) if call.by_agent else text
    else:
        view["patch"], view["encoding"] = await run_sync(exact_text, await kept.patch(change, whole=True))
    return view


@operation("GET", "/api/runs/{id}/apply")
async def preview_apply(call: Call, id: str, step: str | None = None) -> ApplyPreview:
    """What an apply would do for a run that has ended, and what the owner should know first."""
    async with _ended_run(call.runtime, id) as (record, kept):
        change = _change_to_apply(kept, record, step)
        return await _preview(call.runtime, record, kept, change)


@operation("POST", "/api/runs/{id}/apply")
async def apply_run(
    call: Call,
    id: str,
    *,
    step: str | None = None,
    fingerprint: str | None = None,
    expires_at: str | None = None,
) -> RunWithChange:
    """Applies or publishes a kept or undone change, even one that did not pass its checks.

    For a run that waits for a review it is the approval, and `expires_at` names the question that was shown.
    """
    runtime = call.runtime
    review = pending_review(runtime.runs.open.get(run_number(id)))
    if review and not fingerprint and step in (None, review["change"]):
        await approve_run(call, id, expires_at)
        return await run_with_change(runtime, await find_run(runtime, id))
    if expires_at:
        raise Conflict(f"{id} has moved on since it was shown, so nothing was applied; look again")
    async with _ended_run(runtime, id) as (record, kept):
        change = _change_to_apply(kept, record, step)
        preview = await _preview(runtime, record, kept, change)
        if fingerprint not in (None, preview["fingerprint"]):
            raise Conflict("the change or its warnings are not as shown, so nothing was applied; look again")
        trace, what = (
            await trace_appender(runtime, record, StepKind.CHANGE),
            f"{change_subject(change.step)} ({preview['words']})",
        )
        despite = f", although {'; '.join(preview['warnings'])}" * bool(preview["warnings"])
        if request := await _request_to_publish(runtime, record, change):
            was_pushed = bool(change.branch)
            try:
                await kept.publish(change, request)
            except ReactorError as error:
                raise Conflict(runtime.services.environment.redact(str(error))) from None
            finally:
                if change.branch and not was_pushed:
                    trace(f"the owner pushed {what} to the branch {change.branch}{despite}")
            if change.pull_request:
                trace(f"the owner opened the pull request {change.pull_request}")
        else:
            await kept.apply(change)
            trace(f"the owner applied {what} to {preview['to']}{despite}")
            if not change.undoable:
                trace("the change is larger than limits.changes_size, so it cannot be shown or undone")
        if record.unresolved and _was_all_its_work(runtime, record, change):
            with suppress(Conflict):  # The owner may have dismissed it meanwhile.
                await dismiss_run(call, id)
        return await run_with_change(runtime, record)


@operation("GET", "/api/runs/{id}/undo")
async def preview_undo(call: Call, id: str) -> UndoPreview:
    """What an undo would take back."""
    async with _ended_run(call.runtime, id) as (record, kept):
        changes = [await change_view(kept, change) for change in kept.to_undo()]
        return redacted(call.runtime, UndoPreview(run=run_id(record.number), changes=changes))


@operation("POST", "/api/runs/{id}/undo")
async def undo_run(call: Call, id: str) -> RunWithChange:
    """Takes back all that a run has applied. It changes nothing if a later edit would be lost."""
    async with _ended_run(call.runtime, id) as (record, kept):
        trace = await trace_appender(call.runtime, record, StepKind.CHANGE)
        for change in await kept.undo():
            trace(f"the owner undid {change_subject(change.step)} ({kept.in_words(change)})")
        return await run_with_change(call.runtime, record)


async def change_to_show(
    runtime: Runtime, record: RunRecord, step: str | None
) -> tuple["KeptChanges", "Change"]:
    """By default the one that waits for a review, or else the agent's."""
    kept = await _require_changes(runtime, record)
    review = pending_review(runtime.runs.open.get(record.number))
    return kept, _change_of(kept, record, step or (review and review["change"]) or next(iter(kept.latest())))


@asynccontextmanager
async def _ended_run(runtime: Runtime, id: str) -> AsyncIterator[tuple[RunRecord, "KeptChanges"]]:
    """Within the block, no retry starts the run again, and nobody else applies or undoes its changes."""
    async with runtime.retry_lock:
        await wait_until_stored(runtime)
        record = await find_run(runtime, id)
        if record.status in OPEN:
            name = run_id(record.number)
            if record.status is Status.AWAITING_APPROVAL:
                raise Conflict(
                    f"{name} waits for an answer; use `reactor approve {name}` or `reactor reject {name}`"
                )
            raise Conflict(
                f"{name} is still {record.status}; wait for its end, or use `reactor cancel {name}`"
            )
        yield record, await _require_changes(runtime, record)


async def _require_changes(runtime: Runtime, record: RunRecord) -> "KeptChanges":
    if kept := await kept_changes(runtime, record):
        return kept
    raise NotFound(f"{run_id(record.number)} has no change{await _why_no_change(runtime, record)}")


async def _why_no_change(runtime: Runtime, record: RunRecord) -> str:
    """The trace says what happened then. The rule may have been edited since, so it is asked last."""
    steps = await runtime.reads.trace(record.number)
    details = [step["data"] for step in steps if step["kind"] == StepKind.CHANGE]
    if any(isinstance(each.get("files"), list) for each in details):
        places = (step["data"] for step in reversed(steps) if step["kind"] == StepKind.PREFLIGHT)
        if worker := next((each["worker"] for each in places if "worker" in each), None):
            return (
                f" on this machine: it is kept on the remote worker {worker}, where Reactor cannot show, "
                f"apply or undo it; `reactor trace {run_id(record.number)}` lists its files"
            )
        return " any more: it was pruned; limits.history_time and limits.changes_size say how much is kept"
    if record.status in OPEN:
        return f" yet: it is {record.status}"
    if any("copied" in each for each in details):
        return ": nothing was changed"
    live = runtime.registry.rules.get(record.rule)
    if any(step["kind"] == StepKind.MODEL for step in steps) or (live and live.plan.work.in_place):
        return ": it worked in the folder itself (in_place), so Reactor has no record of what it wrote"
    if live and live.policy.starts_agent and not live.policy.hands_over:
        return ": no agent began to work in it"
    return ": its rule starts no agent of Reactor's, and only an agent's work is recorded"


def _change_of(kept: "KeptChanges", record: RunRecord, step: str) -> "Change":
    changes = kept.latest()
    if step not in changes:
        raise NotFound(
            f'{run_id(record.number)} has no change of the step "{step}"; it has: {", ".join(changes)}'
        )
    return changes[step]


def _change_to_apply(kept: "KeptChanges", record: RunRecord, step: str | None) -> "Change":
    """By default the first one that has not arrived."""
    changes = kept.latest()
    waiting = (name for name, change in changes.items() if not change.has_arrived)
    return _change_of(kept, record, step or next(waiting, None) or next(iter(changes)))


def _was_all_its_work(runtime: Runtime, record: RunRecord, change: "Change") -> bool:
    """An apply runs no actions and no follow-ups, so a rule that has some still needs a retry."""
    live = runtime.registry.rules.get(record.rule)
    if live is None or change.step != WORK:
        return False
    return live.plan.work.goal is not None and not live.plan.work.on_success


def other_changes(kept: "KeptChanges", change: "Change") -> list[ChangeOutline]:
    return [change_outline(kept, each) for each in kept.latest().values() if each is not change]


async def _preview(
    runtime: Runtime, record: RunRecord, kept: "KeptChanges", change: "Change"
) -> ApplyPreview:
    if request := await _request_to_publish(runtime, record, change):
        await kept.restore_mirror(change, request)
    warnings, to = await kept.warnings(change), kept.destination(change, request)
    if record.reason == Reason.REJECTED:
        warnings.append("you rejected this run")
    elif record.reason == Reason.SUPERSEDED:
        warnings.append("a later run has replaced this one, and the two changes may conflict")
    # A change is made anew only by an attempt, and the run then ends at another time.
    shown = [record.finished, change.step, change.state, to, warnings]
    preview: ApplyPreview = {
        "run": run_id(record.number),
        **await change_view(kept, change),
        "to": to,
        "warnings": warnings,
        "fingerprint": digest(dump(shown)),
        "other_changes": other_changes(kept, change),
    }
    return redacted(runtime, preview)


async def _request_to_publish(runtime: Runtime, record: RunRecord, change: "Change") -> RunRequest | None:
    """For the change of a `repo`: the rule as it is now, with the run's own event."""
    if not change.mirror:
        return None
    by_hand = f"take the change with `reactor diff {run_id(record.number)} | git apply`"
    live = runtime.registry.rules.get(record.rule)
    if live is None or live.definition.provenance.standing is not ConfirmationState.ACCEPTED:
        raise Conflict(f'its rule "{record.rule}" is not being served, so it cannot publish; {by_hand}')
    run = Run.from_record(record)
    run = replace(run, plan=live.plan, events=run.events or [record.event])
    if len(await runtime.reads.events(run.events)) < len(run.events):
        raise Conflict(f"the run's event is no longer in the history, so it cannot publish; {by_hand}")
    return await runtime.request_builder.build(run)
