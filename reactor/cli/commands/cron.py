"""The `reactor cron` commands."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.formatting import View, outcome, result_text, state
from reactor.cli.options import AsJson, connect, new_app
from reactor.cli.output import Span, Tone, hint, say, show_answer, show_json, warn
from reactor.cli.tables import show_table
from reactor.cli.times import in_full, table_time
from reactor.client import Client
from reactor.home import Home
from reactor.rules.task_arguments import add_arguments, add_at_arguments, require_unexpanded

app = new_app("Schedule prompts and reminders, or show the next times of a cron expression.")

TaskId = Annotated[str, typer.Argument(metavar="ID", help="An id from `reactor cron list`.")]
Session = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The conversation that owns the task. By default, this folder's."),
]
Remind = Annotated[bool, typer.Option("--remind", help="Only send the text; ask no model.")]
_ALLOW_ANY_WORD = {"ignore_unknown_options": True}


@app.command("next")
def next_times(
    fields: Annotated[list[str], typer.Argument(metavar="EXPR", help='In quotes, such as "0 9 * * 1-5".')],
    tz: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The time zone. By default, that of the settings.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Begin at this time, and not now.")
    ] = None,
    count: Annotated[
        int, typer.Option("-n", "--count", min=1, max=10_000, metavar="N", help="How many times to print.")
    ] = 5,
    as_json: AsJson = False,
) -> None:
    """Print the next times of a cron expression. Needs no daemon."""
    from sources.schedule.upcoming import upcoming

    if tz is None:
        from reactor.settings import load_settings

        tz = load_settings(Home.find()).zone().key
    if len(fields) > 1:
        require_unexpanded(fields, _files_here(), 'as in: cron next "0 9 * * 1-5"')
    found = upcoming(" ".join(fields), tz, start, count)
    if as_json:
        show_json(found.as_json()["times"])
        return
    hint(f"{found.words} ({found.start.tzinfo})")
    for each in found.times:
        say(each.isoformat(), Span(f"  {each:%a}", Tone.FAINT))


@app.command(context_settings=_ALLOW_ANY_WORD)
def add(
    words: Annotated[list[str], typer.Argument(metavar="[tz=ZONE] EXPR PROMPT")],
    session: Session = None,
    remind: Remind = False,
    as_json: AsJson = False,
) -> None:
    """Schedule a repeating prompt: add "0 9 * * 1-5" Summarize the project status"""
    _create(add_arguments(words, _files_here()), session, remind, as_json)


@app.command("add-at", context_settings=_ALLOW_ANY_WORD)
def add_at(
    words: Annotated[list[str], typer.Argument(metavar="[tz=ZONE] TIME PROMPT")],
    session: Session = None,
    remind: Remind = False,
    as_json: AsJson = False,
) -> None:
    """Schedule a prompt once: add-at 2030-06-01T09:00:00+02:00 Run the checklist"""
    _create(add_at_arguments(words), session, remind, as_json)


@app.command("list")
def list_tasks(
    session: Annotated[
        str | None, typer.Option(metavar="NAME", help="List only this session's tasks.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List tasks and pending suggestions, by next time."""
    tasks = Client(Home.find(), session=session).call("GET", "tasks")
    if as_json:
        show_json(tasks)
    elif not tasks:
        hint('There are no tasks. Add one with: reactor cron add "0 9 * * 1-5" Summarize the project status')
    else:
        when = table_time()
        rows = (
            (
                task["id"],
                Span("finished", Tone.FAINT) if task["finished"] else state(task),
                _schedule(task),
                when(task["next_at"]),
                task["session"] or "",
                task["prompt"] or (f"workflow {task['workflow']}" if task["workflow"] else task["words"]),
                f"{outcome(last).text}: {result_text(last)}" if (last := task["last_run"]) else "",
            )
            for task in tasks
        )
        headings = ("id", "state", "schedule", "next", "session", "task", "last run")
        show_table(headings, rows, shorten=("last run", "task"), optional=("session", "last run"))
        if any(task["state"] == "suggested" for task in tasks):
            hint("Answer a suggestion with `reactor cron accept ID` or `reactor cron reject ID`.")


@app.command()
def pause(id: TaskId, as_json: AsJson = False) -> None:
    """Stop a task from firing until it is resumed."""
    show_answer(connect().call("POST", "rules", id, "pause"), f"Paused {id}.", as_json)


@app.command()
def resume(id: TaskId, as_json: AsJson = False) -> None:
    """End a task's pause."""
    show_answer(connect().call("POST", "rules", id, "resume"), f"Resumed {id}.", as_json)


@app.command()
def remove(id: TaskId, as_json: AsJson = False) -> None:
    """Remove a task. Its history stays."""
    show_answer(connect().call("DELETE", "rules", id), f"Removed {id}.", as_json)


@app.command()
def accept(id: TaskId, as_json: AsJson = False) -> None:
    """Accept an agent's suggestion, which makes it a task."""
    _show_added(connect().call("POST", "suggestions", id, "accept"), as_json)


@app.command()
def reject(id: TaskId, as_json: AsJson = False) -> None:
    """Drop an agent's suggestion."""
    show_answer(connect().call("POST", "suggestions", id, "reject"), f"Rejected {id}.", as_json)


def _files_here() -> list[str]:
    return [path.name for path in Path().iterdir() if not path.name.startswith(".")]


def _schedule(task: View) -> str:
    """With its zone, since the next time beside it is local."""
    return f"{task['cron']} ({task['time_zone']})" if task["cron"] else task["at"] or ""


def _create(arguments: dict[str, str], session: str | None, remind: bool, as_json: bool) -> None:
    client = Client(Home.find(), session=session, folder=Path.cwd())
    kind = "reminder" if remind else "prompt"
    _show_added(client.call("POST", "tasks", body={**arguments, "kind": kind}), as_json)


def _show_added(task: View, as_json: bool) -> None:
    show_answer(task, f"Added {task['id']}. {task['words']}", as_json)
    if as_json:
        return
    if task["needs"]:
        say(f"It needs more than an agent may have; look at it with `reactor confirm {task['id']}`.")
    elif task["next_at"]:
        say(f"First at {in_full(task['next_at'])}.")
    if task["agent"]:
        say(f"Its agent works in {task['workspace']}.")
    say(task["results"])
    for warning in task["warnings"]:
        warn(warning)
