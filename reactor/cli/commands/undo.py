"""The `reactor undo` command."""

import typer

from reactor.cli.changes import show_files
from reactor.cli.options import AsJson, RunId, Yes, connect, new_app, user_agrees
from reactor.cli.output import ExitCode, Span, Tone, hint, say, show_json
from reactor.words import change_subject

app = new_app()


@app.command()
def undo(id: RunId, yes: Yes = False, as_json: AsJson = False) -> None:
    """Take back what a run has applied.

    It shows the files and asks first. It changes nothing if a later edit would be lost.
    """
    client = connect()
    preview = client.call("GET", "runs", id, "undo")
    name, folder = preview["run"], preview["changes"][0]["folder"]
    for change in () if as_json else preview["changes"]:
        say(Span(name, Tone.STRONG), f" has applied {change_subject(change['step'])}: {change['words']}")
        show_files(change)
    if not user_agrees(f"Undo this in {folder}?", yes=yes):
        hint("Nothing was changed.")
        raise typer.Exit(ExitCode.FAILED)
    run = client.call("POST", "runs", id, "undo")
    if as_json:
        show_json(run)
    else:
        say(f"Undone in {folder}.")
        hint(f"`reactor apply {name}` brings it back.")
