"""A lasting session's history stays with its agent. Reactor keeps only the id to ask for."""

import time

from executor.agents.base import Task
from executor.excerpt import one_line
from reactor_core.errors import Repairable
from reactor_core.trace import Step, StepKind


def recall_session(task: Task) -> str | None:
    """The agent's id for the task's session, if it has had a turn."""
    history = task.conversation.history if task.conversation else None
    if not history:
        return None
    if not isinstance(history, dict) or history.get("backend") != task.options.backend:
        raise foreign_session(task)
    return str(history["id"])


def foreign_session(task: Task) -> Repairable:
    return Repairable(
        f'the session "{task.session}" was begun with another agent.backend; '
        "use that one, or give this prompt a session of its own"
    )


def remember_session(task: Task, session_id: str) -> None:
    if task.conversation:
        task.conversation.replace({"backend": task.options.backend, "id": session_id})


def trace_lost_session(task: Task, reason: str) -> None:
    text = f'the session "{task.session}" starts afresh, since the agent could not resume it: {reason}'
    task.host.step(Step(time.time(), StepKind.ACTION, one_line(text, task.services.environment, 400), False))
