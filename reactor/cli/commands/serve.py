"""The `reactor serve` command."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import discard_output
from reactor.home import Home

if TYPE_CHECKING:
    from reactor.runtime import Runtime

app = new_app()


@app.command()
def serve(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE_OR_FOLDER", help="Rule files, or folders of them. Edits are loaded at once."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", help="The port to listen on: 7878 by default, or 0 for any free one."),
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The address to listen on: 127.0.0.1 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the daemon, until Ctrl-C stops it."""
    _skip_optional_imports()
    from reactor.cli.banner import show_banner
    from reactor.daemon import run_daemon
    from reactor.settings import load_settings

    def on_ready(runtime: "Runtime") -> None:
        try:
            show_banner(runtime, as_json)
        except OSError:  # A closed pipe or a full disk is no reason to stop serving.
            discard_output()

    home = Home.find()
    run_daemon(home, load_settings(home, port=port, host=host), paths or [], on_ready)


def _skip_optional_imports() -> None:
    """structlog and httpx load Rich for parts that the daemon never uses. That costs time and memory."""
    modules: dict[str, Any] = sys.modules  # An import of a name that holds None fails.
    modules.setdefault("httpx._main", None)
    if modules.setdefault("rich", None) is None:
        import_module("structlog")
        del modules["rich"]  # A plugin may need it.
