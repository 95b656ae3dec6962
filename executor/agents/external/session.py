"""Keeps track of a session with an external agent: its id and its tool calls.

The agent stores the history of a persistent session. Reactor stores only the session's id.
"""

from executor.agents.base import AgentTask
from executor.agents.tool_call import ToolCall
from executor.excerpt import excerpt, one_line
from executor.host import RUN_SESSION_PREFIX, running_step
from executor.transcript import EntryKind, TranscriptEntry
from reactor_core import clock
from reactor_core.errors import Repairable
from reactor_core.trace import StepKind

_SUBJECT_KEYS = ("command", "file_path", "path", "pattern", "url", "description")


def has_named_session(task: AgentTask) -> bool:
    return task.session is not None and not task.session.startswith(RUN_SESSION_PREFIX)


def load_session_id(task: AgentTask) -> str | None:
    """The agent's id for the task's session, if it has had a turn."""
    history = task.conversation.history if task.conversation else None
    if not history:
        return None
    if not isinstance(history, dict) or history.get("backend") != task.options.backend:
        raise wrong_backend_error(task)
    return str(history["id"])


def wrong_backend_error(task: AgentTask) -> Repairable:
    return Repairable(
        f'the session "{task.session}" was begun with another agent.backend; '
        "use that one, or give this prompt a session of its own"
    )


def load_session_cost(task: AgentTask) -> float:
    """What the agent last reported as the cost of the whole session."""
    match task.conversation and task.conversation.history:
        case {"cost": float(cost) | int(cost)}:
            return cost
    return 0


def save_session_id(task: AgentTask, session_id: str, *, cost: float = 0) -> None:
    if task.conversation:
        spent = {"cost": cost} if cost else {}
        task.conversation.replace({"backend": task.options.backend, "id": session_id, **spent})


def trace_lost_session(task: AgentTask, reason: str) -> None:
    name = f'the session "{task.session}"' if has_named_session(task) else "the conversation"
    text = f"{name} starts afresh, since the agent could not resume it: {reason}"
    task.trace(StepKind.ACTION, one_line(text, task.services.environment, 400), ok=False)


class ToolLog:
    """Turns an agent's reports of its tool calls into trace steps.

    When the `with` block ends, the calls that never finished are traced as interrupted.
    """

    def __init__(self, task: AgentTask) -> None:
        self._host = task.host
        self._environment = task.services.environment
        self._open: dict[str, ToolCall] = {}

    def __enter__(self) -> "ToolLog":
        return self

    def __exit__(self, *_: object) -> None:
        for call_id, call in list(self._open.items()):
            call.output = "interrupted"
            self.finish(call_id, ok=False)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._open

    def call(self, call_id: str) -> ToolCall:
        """The record of a call, for the caller to fill in. A new id starts a new record."""
        return self._open.setdefault(call_id, ToolCall(clock.now()))

    def start(self, call_id: str) -> None:
        """Shows in the trace that the call is under way."""
        call = self._open[call_id]
        self._host.step(running_step(call.started, StepKind.TOOL, f"{call.tool} {_subject(call)}"))

    def finish(self, call_id: str, *, ok: bool) -> None:
        call = self._open.pop(call_id)
        self._host.step(call.step(_subject(call), self._environment, ok=ok))
        calls = [{"tool": call.tool, "arguments": call.arguments}]
        self._host.record(TranscriptEntry(time=call.started, kind=EntryKind.REPLY, data={"calls": calls}))
        output, result = excerpt(call.output, self._environment), {"tool": call.tool, "ok": ok}
        self._host.record(TranscriptEntry(time=clock.now(), kind=EntryKind.RESULT, text=output, data=result))


def _subject(call: ToolCall) -> str:
    named = call.arguments if isinstance(call.arguments, dict) else {}
    subject = next((str(named[key]) for key in _SUBJECT_KEYS if key in named), "")
    return "" if subject in call.tool else subject
