"""The cron_* tools, which schedule tasks. A tool's docstring is the description that the model reads."""

from typing import Annotated, Literal

from pydantic import Field

from reactor.mcp import rule_tools
from reactor.mcp.replies import ToolReply, compact, list_item, listing, with_next_step
from reactor.mcp.tool import Tool
from reactor.operations import schedules
from reactor.operations.base import Call
from reactor.rules.tasks import TaskKind
from reactor_core.event import Json

_TASK_KEYS = (
    *("id", "state", "kind", "prompt", "workflow", "args", "cron", "at", "time_zone", "next_at"),
    *("description", "paused_because"),
)
Id = Annotated[str, Field(description="From cron_list, such as cron-1")]
SuggestionId = Annotated[str, Field(description="cron_s_...")]
Cron = Annotated[str, Field(description="minute hour day month weekday, such as 0 9 * * 1-5, or @daily")]
At = Annotated[str, Field(description="One time, RFC 3339; without an offset it is in time_zone")]
TimeZone = Annotated[str, Field(description="IANA name; by default the daemon's")]
Prompt = Annotated[str, Field(description="What the agent is asked, or the reminder's text")]
Kind = Annotated[
    Literal["prompt", "reminder", "workflow"],
    Field(description="prompt (default) asks an agent; reminder just sends the text, with no model"),
]
Args = Annotated[dict[str, Json], Field(description="The workflow's arguments")]


async def cron_create(
    call: Call,
    /,
    cron: Cron,
    kind: Kind | None = None,
    prompt: Prompt | None = None,
    workflow: str | None = None,
    args: Args | None = None,
    time_zone: TimeZone | None = None,
) -> ToolReply:
    """Schedule a repeating prompt, reminder or named workflow for this session. Times missed while the
    daemon is down are not replayed."""
    return _stored_task_reply(
        await schedules.add_task(
            call,
            prompt=prompt,
            cron=cron,
            time_zone=time_zone,
            kind=_to_enum(kind),
            workflow=workflow,
            args=args,
            catch_up="none",
        )
    )


async def cron_add(
    call: Call,
    /,
    prompt: Prompt,
    cron: Cron | None = None,
    at: At | None = None,
    time_zone: TimeZone | None = None,
    kind: Annotated[
        Literal["prompt", "reminder"], Field(description="reminder just sends the text, with no model")
    ] = "prompt",
) -> ToolReply:
    """Schedule a prompt or a plain reminder, repeating (cron) or once (at). A prompt is a turn in this
    session's lasting background conversation, which has not seen this one: make it self-contained. After
    downtime only the latest missed time runs. The reply says where the result arrives."""
    return _stored_task_reply(
        await schedules.add_task(
            call, prompt=prompt, cron=cron or None, at=at or None, time_zone=time_zone, kind=_to_enum(kind)
        )
    )


async def cron_suggest(
    call: Call,
    /,
    cron: Cron | None = None,
    at: At | None = None,
    kind: Kind | None = None,
    prompt: Prompt | None = None,
    workflow: str | None = None,
    args: Args | None = None,
    time_zone: TimeZone | None = None,
    reason: Annotated[str, Field(description="Why you suggest it, for the user")] = "",
) -> ToolReply:
    """Suggest a task when the user voices a recurring wish or a reminder without asking for a schedule. It
    never fires until it is accepted."""
    # A repeating one is like cron_create's; one that comes once is better late than never.
    catch_up: schedules.CatchUp = "latest" if at else "none"
    return _stored_task_reply(
        await schedules.add_task(
            call,
            prompt=prompt,
            cron=cron or None,
            at=at or None,
            time_zone=time_zone,
            kind=_to_enum(kind),
            workflow=workflow,
            args=args,
            catch_up=catch_up,
            description=reason,
            suggest=True,
        )
    )


async def cron_accept(call: Call, /, id: SuggestionId) -> ToolReply:
    """Make a suggestion a task, once the user has agreed. The reply has its new id and first time."""
    return _stored_task_reply(await schedules.accept_suggestion(call, id))


async def cron_reject(call: Call, /, id: SuggestionId) -> ToolReply:
    """Drop a suggestion that the user does not want."""
    return await schedules.reject_suggestion(call, id)


async def cron_update(
    call: Call,
    /,
    id: Id,
    prompt: Prompt | None = None,
    cron: Cron | None = None,
    at: At | None = None,
    time_zone: TimeZone | None = None,
    kind: Kind | None = None,
    workflow: str | None = None,
    args: Args | None = None,
) -> ToolReply:
    """Change a task. What is left out stays, as do its id and history."""
    return _stored_task_reply(
        await schedules.update_task(
            call,
            id,
            prompt=prompt,
            cron=cron,
            at=at,
            time_zone=time_zone,
            kind=_to_enum(kind),
            workflow=workflow,
            args=args,
        )
    )


async def cron_list(call: Call, /) -> ToolReply:
    """This session's tasks by next time, each with its last answer, and its pending suggestions."""
    tasks, suggestions = list[ToolReply](), list[ToolReply]()
    for view in await schedules.list_tasks(call):
        entry = list_item(view, *_TASK_KEYS) | ({"state": "finished"} if view["finished"] else {})
        if last := view["last_run"]:
            entry["last_run"] = list_item(last, "id", "status", "summary", "message", "created_at")
        (suggestions if view["state"] == "suggested" else tasks).append(entry)
    advice = "reactor_list has them all"
    return listing("tasks", tasks, advice, share=2) | listing("suggestions", suggestions, advice, share=1)


async def cron_next(
    call: Call,
    /,
    cron: Cron,
    count: Annotated[int, Field(ge=1, le=100)] = 5,
    time_zone: TimeZone | None = None,
) -> ToolReply:
    """The next times of a cron expression, the expression in words, and the time now. Creates nothing."""
    return await schedules.cron_next(call, cron, time_zone, count)


async def cron_delete(call: Call, /, id: Id) -> ToolReply:
    """Delete a task. Its history stays."""
    return await rule_tools.reactor_remove(call, id)


async def cron_remove(call: Call, /, id: Id) -> ToolReply:
    """The same as cron_delete."""
    return await cron_delete(call, id)


async def cron_pause(call: Call, /, id: Id) -> ToolReply:
    """Stop a task from firing until it is resumed."""
    return await rule_tools.reactor_pause(call, id)


async def cron_resume(call: Call, /, id: Id) -> ToolReply:
    """End a task's pause. Repeating times that passed during it do not run."""
    return await rule_tools.reactor_resume(call, id)


async def cron_run(call: Call, /, id: Id) -> ToolReply:
    """Run a task now, besides its schedule. The answer then shows in cron_list."""
    return await rule_tools.reactor_run(call, id)


def _to_enum(kind: str | None) -> TaskKind | None:
    return None if kind is None else TaskKind(kind)


def _stored_task_reply(task: schedules.DefinedTask) -> ToolReply:
    summary = ("words", "next_times", "worst_case", "results", "needs", "warnings", "next_step")
    view = with_next_step(task)
    return compact(
        {
            key: view[key]
            for key in ("id", "state", "session", "next_at", "time_zone", *summary)
            if key in view
        }
    )


TOOLS = (
    Tool(cron_create),
    Tool(cron_add),
    Tool(cron_suggest),
    Tool(cron_accept),
    Tool(cron_reject),
    Tool(cron_update),
    Tool(cron_list, read_only=True),
    Tool(cron_next, read_only=True),
    Tool(cron_delete),
    Tool(cron_remove),
    Tool(cron_pause),
    Tool(cron_resume),
    Tool(cron_run),
)
