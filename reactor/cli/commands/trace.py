"""The `reactor trace` command."""

from typing import Annotated

import typer

from reactor.cli.following import wait_for_end
from reactor.cli.options import AsJson, RunId, connect, new_app
from reactor.cli.output import hint, show_json
from reactor.cli.timeline import Timeline

app = new_app()


@app.command()
def trace(
    id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Show every detail of each step.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each step of a run as a timeline."""
    timeline = Timeline(client := connect(), full)
    run = client.call("GET", "runs", id)
    if follow:
        run = wait_for_end(client, run, (lambda _: None) if as_json else timeline.draw, output=not as_json)
    if as_json:
        show_json(run)
    elif not follow:
        timeline.draw(run)
        if not run["finished_at"] and not run["approval"]:
            hint(f"It is still {run['status']}; --follow shows the rest as it comes.")
