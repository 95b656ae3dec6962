"""Tells the review of a change from the approval of an action, a tool call or a risky run."""

from reactor.engine.runs.run import Run
from reactor.store.records import Status
from reactor_core.event import Json


def pending_review(run: Run | None) -> dict[str, Json] | None:
    """The question, if the run waits for the review of a change. Its `change` names the step."""
    if run and run.status is Status.AWAITING_APPROVAL and run.asks and "change" in run.asks[0]:
        return run.asks[0]
    return None


def pending_action(run: Run) -> list[dict[str, Json]] | None:
    """The preview of the action with `risk: high`, if the run has stopped before one."""
    return run.asks[0].get("work") if run.asks else None
