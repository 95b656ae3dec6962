"""The requests that the DSH plugin makes besides tool calls: delivery receipts and `/cron`."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from reactor.engine.runs.outbox import DeliveryResult
from reactor.operations.base import Call, operation
from reactor.operations.definitions import remove_rule
from reactor.operations.rules import pause_rule, resume_rule
from reactor.operations.schedules import (
    DefinedTask,
    TaskView,
    accept_suggestion,
    add_task,
    list_tasks,
    reject_suggestion,
)
from reactor.permissions.ownership import Role
from reactor.rules.task_arguments import add_arguments, add_at_arguments
from reactor_core.errors import InvalidInput

_CRON_USAGE = """Use one of:
/cron add [tz=ZONE] 0 9 * * 1-5 Summarize the project status
/cron add-at [tz=ZONE] 2030-06-01T09:00:00+02:00 Run the checklist
/cron list
/cron pause|resume|remove|accept|reject ID"""
_MAX_WORK_LENGTH = 120
_WORD = re.compile(r"""(?:"([^"]*)"|'([^']*)'|“([^”]*)”)(?=\s|$)|(\S+)""")
_PARSERS = {"add": add_arguments, "add-at": add_at_arguments}
_TASK_COMMANDS = {
    "pause": (pause_rule, "Paused"),
    "resume": (resume_rule, "Resumed"),
    "remove": (remove_rule, "Removed"),
    "reject": (reject_suggestion, "Rejected"),
}


class Acknowledged(TypedDict):
    """An empty reply, which says only that the request is stored."""


class CronCommandReply(TypedDict):
    """The text that a conversation shows in answer to `/cron`."""

    text: str


@operation("POST", "/api/dsh/receipts", Role.AGENT)
async def settle_letter(call: Call, session: str, id: str, receipt: DeliveryResult) -> Acknowledged:
    """Records whether a prompt from `/api/dsh/letters` arrived in its conversation."""
    call.runtime.outbox.settle(session, id, receipt)
    return {}


@operation("POST", "/api/dsh/cron", Role.AGENT, writes=False)
async def cron_command(call: Call, line: str) -> CronCommandReply:
    """Does what follows `/cron` in a conversation, and answers in `text`."""
    verb, *rest = line.split(maxsplit=1) or ["list"]
    verb, tail = verb.lower(), "".join(rest).strip()
    if verb in _PARSERS:
        given = task_arguments(tail, _PARSERS[verb])
        task = await add_task(
            call,
            prompt=given["prompt"],
            cron=given.get("cron"),
            at=given.get("at"),
            time_zone=given.get("time_zone"),
        )
        return {"text": _added_text(task, call.runtime.zone)}
    if verb == "list" and not tail:
        return {"text": _tasks_text(await list_tasks(call), call.runtime.zone)}
    if verb == "accept" and len(tail.split()) == 1:
        return {"text": _added_text(await accept_suggestion(call, tail), call.runtime.zone)}
    if verb in _TASK_COMMANDS and len(tail.split()) == 1:
        command, done = _TASK_COMMANDS[verb]
        await command(call, tail)
        return {"text": f"{done} {tail}."}
    raise InvalidInput(_CRON_USAGE)


def task_arguments(line: str, parse: Callable[[Sequence[str]], dict[str, str]]) -> dict[str, str]:
    """Splits what follows `/cron` into the words that a shell would give to `reactor cron`, and parses them.

    Unlike in a shell, a prompt keeps its quotes, apostrophes and line breaks.
    """
    found = list(_WORD.finditer(line))
    words = [each[each.lastindex or 0] for each in found]
    arguments = parse(words)
    size = -1
    for first in reversed(range(len(words))):
        size += len(words[first]) + 1
        if size >= len(arguments["prompt"]):
            break
    if first < len(words) - 1:
        arguments["prompt"] = line[found[first].start() :].strip()
    return arguments


def _added_text(task: DefinedTask, zone: ZoneInfo) -> str:
    """DSH's chat shows only the start of the first line, until the owner opens the reply."""
    first = f"Added {task['id']}."
    if task["needs"]:
        first += f" It waits until you run `reactor confirm {task['id']}` in a terminal."
    elif task["next_at"]:
        first += f" First at {_next_time(task, zone)}."
    return "\n".join([first, task["words"], task["results"], *task["warnings"]])


def _tasks_text(tasks: list[TaskView], zone: ZoneInfo) -> str:
    lines = (_task_line(task, zone) for task in tasks)
    return "\n".join(lines) or f"This conversation has no tasks.\n{_CRON_USAGE}"


def _task_line(task: TaskView, zone: ZoneInfo) -> str:
    facts = [task["id"], "finished" if task["finished"] else task["state"], task["cron"] or task["at"]]
    if task["next_at"]:
        facts.append(f"next {_next_time(task, zone)}")
    if task["last_run"]:
        facts.append(f"last run {task['last_run']['status']}")
    work = task["prompt"] or (f"workflow {task['workflow']}" if task["workflow"] else task["words"])
    return " · ".join(filter(None, [*facts, " ".join(work.split())[:_MAX_WORK_LENGTH]]))


def _next_time(task: TaskView, daemon_zone: ZoneInfo) -> str:
    """In the task's own time zone, in which the owner wrote its schedule."""
    zone = daemon_zone if task["time_zone"] == str(daemon_zone) else ZoneInfo(task["time_zone"])
    return datetime.fromisoformat(str(task["next_at"])).astimezone(zone).isoformat()
