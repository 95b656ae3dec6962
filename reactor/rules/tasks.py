"""A task is an ordinary cron rule with one action, under an id that the daemon gives it."""

import re
from enum import StrEnum
from zoneinfo import ZoneInfo

from reactor.rules.schema import Rule
from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.templates.parsing import is_plain

_ID = re.compile(r"cron-\d+|cron_s_\w+")
_OPEN, _CLOSE = "{% raw %}", "{% endraw %}"
_PAST_TOLERANCE = 10


class TaskKind(StrEnum):
    """What a task does when it is due."""

    PROMPT = "prompt"
    REMINDER = "reminder"
    WORKFLOW = "workflow"


def is_task_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def task_action(
    kind: TaskKind, text: str, args: dict[str, Json] | None, session: str | None
) -> dict[str, Json]:
    """`text` is the prompt, the reminder or the workflow's name."""
    if not (text := text.strip()):
        missing = "workflow" if kind is TaskKind.WORKFLOW else "prompt"
        raise InvalidInput(f'a {kind} task needs its "{missing}"')
    if kind is TaskKind.WORKFLOW:
        return {"kind": "workflow", "name": text, "args": args or {}}
    if args:
        raise InvalidInput('"args" are for a workflow; leave them out')
    if kind is TaskKind.REMINDER:
        return {"kind": "log", "text": _verbatim(text)}
    return {"kind": "prompt", "text": _verbatim(text)} | ({"session": session} if session else {})


def task_work(rule: Rule) -> tuple[TaskKind, str, dict[str, Json] | None] | None:
    """The reverse of `task_action`. None for a rule that does something else."""
    if not rule.source.is_schedule or len(rule.actions) != 1:
        return None
    keys = rule.actions[0].model_dump()
    if keys["kind"] == "workflow":
        return TaskKind.WORKFLOW, keys["name"], keys["args"]
    kind = {"prompt": TaskKind.PROMPT, "log": TaskKind.REMINDER}.get(keys["kind"])
    return None if kind is None else (kind, keys["text"].removeprefix(_OPEN).removesuffix(_CLOSE), None)


def require_future(rule: Rule, zone: ZoneInfo, now: float) -> None:
    if (due := rule.source.one_off_time(zone)) is not None and due < now - _PAST_TOLERANCE:
        raise InvalidInput(f"{rfc3339(due)} has passed; give a time after now, which is {rfc3339(int(now))}")


def _verbatim(text: str) -> str:
    """What a person asks for is no template, even with braces in it."""
    if is_plain(text):
        return text
    if re.search(r"\{%[-+]?\s*endraw", text):
        raise InvalidInput(f"a task's text cannot hold {_CLOSE}; leave that out")
    return f"{_OPEN}{text}{_CLOSE}"
