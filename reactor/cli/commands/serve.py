from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import new_app

app = new_app()


@app.command()
def serve(
    paths: Annotated[list[Path] | None, typer.Argument(help="Rule files and folders.")] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.")] = None,
) -> None:
    """Run the daemon."""
    from reactor.daemon import run_daemon
    from reactor.home import Home
    from reactor.settings import load_settings

    home = Home.find()
    run_daemon(home, load_settings(home, port=port, host=host), paths or [], lambda runtime: None)
