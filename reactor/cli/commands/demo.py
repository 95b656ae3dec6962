"""The `reactor demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import new_app

app = new_app()


@app.command()
def demo(
    serve: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Write the project into this new folder, and keep the daemon running for the tutorial.",
        ),
    ] = None,
) -> None:
    """Show a goal with its check and its diff. It needs no key and no network.

    A script stands in for the model, and the rest is real. It works in a temporary folder with a home of its
    own, and uses none of your settings.
    """
    from reactor.cli.demonstration import serve_demonstration, show_demonstration

    if serve:
        serve_demonstration(serve.expanduser().resolve())
    else:
        show_demonstration()
