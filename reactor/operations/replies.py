"""Replying to a run: a new run that goes on with its conversation and its change."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from executor.guards.policy import Reason
from executor.outcome import WORKSPACE_RECORD
from executor.reply import Reply, last_turn
from executor.spec.request import RunRequest
from executor.workspace.change import WORK
from reactor.engine.live_rule import LiveRule
from reactor.engine.runs.attempts import Stop
from reactor.engine.runs.run import Run
from reactor.operations.base import Call, operation, require_agreed, wait_until_stored
from reactor.operations.runs import find_run, stored_view, trace_appender
from reactor.operations.views import RunView
from reactor.runtime import Runtime
from reactor.store.records import OPEN, RunRecord, Status, run_id
from reactor_core import clock
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.trace import StepKind

_MAX_LENGTH = 30_000


@operation("POST", "/api/runs/{id}/reply")
async def reply_to_run(
    call: Call, id: str, text: Annotated[str, Field(description="what to tell the agent")]
) -> RunView:
    """Starts a new run, through the guards, that goes on with this run's conversation and its change.

    A run whose change waits for review is superseded by the new one.
    """
    runtime = call.runtime
    if not text.strip() or len(text) > _MAX_LENGTH:
        raise InvalidInput(f"a reply has from 1 to {_MAX_LENGTH:,} characters; say what the agent should do")
    async with runtime.retry_lock:
        await wait_until_stored(runtime)
        record = await find_run(runtime, id)
        earlier, request = await _earlier_request(runtime, record)
        reply = await _reply(runtime, record, request, runtime.services.environment.redact(text.strip()))
        trace = await trace_appender(runtime, record, StepKind.EVENT)
        # Nothing is awaited from here on, so neither the rule nor the earlier run can move on.
        _served_rule(runtime, record)
        waiting, now = _waiting_run(runtime, record), clock.now()
        run = runtime.runs.reply(earlier, reply, request.variables, now, via=call.caller.via)
        note = f"the owner's reply goes on as {run.id}"
        if waiting is None:
            trace(note)
        elif run.status is not Status.BLOCKED and waiting.number in runtime.runs.open:
            runtime.runs.stop(waiting, Stop(f"{note}, which takes over the change", Reason.SUPERSEDED), now)
    return await stored_view(runtime, run.id)


def _served_rule(runtime: Runtime, record: RunRecord) -> LiveRule:
    live = runtime.runs.rules.get(record.rule)
    if live is None or runtime.runs.is_foreign(record):
        raise Conflict(
            f'the rule "{record.rule}" that {run_id(record.number)} belongs to is no longer served'
        )
    require_agreed(runtime, live)
    return live


def _waiting_run(runtime: Runtime, record: RunRecord) -> Run | None:
    """The run, if its change waits for review. Raises for one that is unfinished in any other way."""
    id, run = run_id(record.number), runtime.runs.open.get(record.number)
    if later := next(
        (each for each in runtime.runs.queues[record.rule].entries if each.reply_to == id), None
    ):
        raise Conflict(f"{later.id} already goes on from {id}; reply to that run when it has answered")
    if run is None and record.status not in OPEN:
        return None
    if run and run.status is Status.AWAITING_APPROVAL:
        if any(ask.get("change") == WORK for ask in run.asks or ()):
            return run
        raise Conflict(f"{id} waits for an approval; approve or reject it first, and then reply")
    raise Conflict(f"{id} is still at work; reply when it has ended, or cancel it first")


async def _earlier_request(runtime: Runtime, record: RunRecord) -> tuple[Run, RunRequest]:
    _waiting_run(runtime, record)
    earlier = Run.from_record(record)
    if not (earlier.transcript_rows or earlier.reply_to):
        raise Conflict(f"{earlier.id} has no conversation with an agent that Reactor could go on with")
    earlier = replace(earlier, plan=_served_rule(runtime, record).plan)
    if len(await runtime.reads.kept_events(earlier.events)) < len(earlier.events):
        raise Conflict(f"the event of {earlier.id} is no longer in the history; use `reactor run` instead")
    return earlier, await runtime.request_builder.build(earlier)


async def _reply(runtime: Runtime, record: RunRecord, request: RunRequest, text: str) -> Reply:
    before, finished = request.reply, request.checkpoint.finished
    turn = last_turn(await runtime.request_builder.transcript(record.number), before.turn if before else None)
    if turn is None:
        raise Conflict(f"only a goal or a prompt in `actions` takes a reply, and {request.run_id} began none")
    if not request.plan.takes_turn_at(turn.position):
        raise Conflict(f'"{record.rule}" was edited, and no longer has an agent at {turn.position}')
    made_change = WORKSPACE_RECORD in finished and finished[WORKSPACE_RECORD].output["output"]["stored"]
    is_in_folder = record.status is Status.SUCCEEDED and not request.plan.work.clones
    reply = Reply(
        text=text,
        to=request.run_id,
        keys=(request.key, *(before.keys if before else ())),
        turn=turn,
        needs_change=bool(made_change or (before and before.needs_change)) and not is_in_folder,
    )
    done = (before.finished if before else {}) | finished
    return replace(reply, finished={at: each for at, each in done.items() if reply.comes_after(at)})
