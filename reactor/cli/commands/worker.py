"""The `reactor worker` command."""

from typing import Annotated

import typer

from reactor.cli.options import new_app
from reactor.home import Home
from reactor_core.errors import InvalidInput

app = new_app()


@app.command()
def worker(
    queue: Annotated[
        str, typer.Option(metavar="NAME", help="Take the runs of rules whose `worker` has this name.")
    ] = "default",
    runs: Annotated[int, typer.Option(min=1, help="How many runs it does at once.")] = 4,
) -> None:
    """Do runs for a daemon on another machine, through Temporal."""
    from reactor.settings import load_settings

    home = Home.find()
    settings = load_settings(home)
    if not settings.temporal:
        raise InvalidInput("a worker needs a Temporal server; set REACTOR_TEMPORAL=host:port")
    from reactor.remote.worker.process import run_worker

    run_worker(home, settings, queue.strip(), runs)
