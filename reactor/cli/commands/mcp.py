"""The `reactor mcp` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import new_app
from reactor.home import Home

app = new_app()


@app.command()
def mcp(
    session: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The conversation that owns the tasks. By default, the folder's."),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, help="The workspace of new rules. By default, the current folder."
        ),
    ] = None,
) -> None:
    """Offer the tools to an MCP client over stdio. Starts the daemon if none runs."""
    from reactor.mcp.stdio import serve_stdio

    serve_stdio(Home.find(), session, (folder or Path.cwd()).resolve())
