"""The `reactor diff` command."""

from base64 import b64decode
from typing import Annotated

import typer

from reactor.cli.changes import diff_lines, hint_at_other_changes, show_files, warn_of_missing_files
from reactor.cli.options import AsJson, ChangeStep, RunId, connect, new_app
from reactor.cli.output import columns, hint, say, say_lines, show_bytes, show_json
from reactor.words import change_subject

app = new_app()


@app.command()
def diff(
    id: RunId,
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files.")] = False,
    step: ChangeStep = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run's agent changed.

    A pipe or a file gets a patch that `git apply` takes.
    """
    readable = columns() is not None and not as_json
    change = connect().call(
        "GET", "runs", id, "diff", query={"step": step, "stat": stat, "readable": readable}
    )
    if as_json:
        show_json(change)
        return
    if stat:
        show_files(change, "")
        say(f"{change['words']}, {change['state']}")
    else:
        if readable:
            say_lines([line] for line in diff_lines(change["patch"]))
        else:
            show_bytes(
                b64decode(change["patch"]) if change["encoding"] == "base64" else change["patch"].encode()
            )
        if not change["patch"]:
            hint(f"A patch cannot show this change: {change['words']}.")
        for commit in change["commits"]:
            hint(f"New commit: {commit}")
        warn_of_missing_files(change)
    if step is None and change["step"] != "work":
        hint(f"This is {change_subject(change['step'])}.")
    hint_at_other_changes(change, "diff")
