"""The `reactor cancel` command."""

from reactor.cli.following import show_run
from reactor.cli.options import AsJson, RunId, connect, new_app
from reactor.cli.output import show_json

app = new_app()


@app.command()
def cancel(id: RunId, as_json: AsJson = False) -> None:
    """End an unfinished run, and stop its processes."""
    (show_json if as_json else show_run)(connect().call("POST", "runs", id, "cancel"))
