"""What the DSH plugin asks of the daemon, beside the tools."""

from reactor.dsh.cron_line import task_arguments
from reactor.dsh.messages import CRON_USAGE, added_text, tasks_text
from reactor.engine.runs.outbox import DeliveryResult
from reactor.operations.base import Call, Role, operation
from reactor.operations.definitions import remove_rule
from reactor.operations.rules import pause_rule, resume_rule
from reactor.operations.schedules import accept_suggestion, add_task, list_tasks, reject_suggestion
from reactor.operations.views import View
from reactor.rules.task_arguments import add_arguments, add_at_arguments
from reactor_core.errors import InvalidInput

_PARSERS = {"add": add_arguments, "add-at": add_at_arguments}
_CHANGES = {
    "pause": (pause_rule, "Paused"),
    "resume": (resume_rule, "Resumed"),
    "remove": (remove_rule, "Removed"),
    "reject": (reject_suggestion, "Rejected"),
}


@operation("POST", "/api/dsh/receipts", Role.AGENT)
async def settle_letter(call: Call, session: str, id: str, receipt: DeliveryResult) -> View:
    """Records whether a prompt from `/api/dsh/letters` arrived in its conversation."""
    call.runtime.outbox.settle(session, id, receipt)
    return {}


@operation("POST", "/api/dsh/cron", Role.AGENT, changes=False)
async def cron_command(call: Call, line: str) -> View:
    """Does what follows `/cron` in a conversation, and answers in `text`."""
    verb, *rest = line.split(maxsplit=1) or ["list"]
    verb, tail = verb.lower(), "".join(rest).strip()
    if verb in _PARSERS:
        given = task_arguments(tail, _PARSERS[verb])
        task = await add_task(
            call, given["prompt"], given.get("cron"), given.get("at"), given.get("time_zone")
        )
        return {"text": added_text(task)}
    if verb == "list" and not tail:
        return {"text": tasks_text(await list_tasks(call))}
    if verb == "accept" and len(tail.split()) == 1:
        return {"text": added_text(await accept_suggestion(call, tail))}
    if verb in _CHANGES and len(tail.split()) == 1:
        change, done = _CHANGES[verb]
        await change(call, tail)
        return {"text": f"{done} {tail}."}
    raise InvalidInput(CRON_USAGE)
