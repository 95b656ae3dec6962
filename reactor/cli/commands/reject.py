"""The `reactor reject` command."""

from typing import Annotated

import typer

from reactor.cli.following import show_run
from reactor.cli.options import AsJson, WaitingRun, connect, new_app
from reactor.cli.output import show_json

app = new_app()


@app.command()
def reject(
    id: WaitingRun,
    why: Annotated[str, typer.Option(metavar="TEXT", help="A reason, kept in the trace.")] = "",
    as_json: AsJson = False,
) -> None:
    """Refuse a run that waits for approval."""
    run = connect().call("POST", "runs", id, "reject", body={"why": why})
    (show_json if as_json else show_run)(run)
