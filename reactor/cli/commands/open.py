"""The `reactor open` command."""

import os
import sys
import webbrowser
from typing import Annotated
from urllib.parse import quote

import typer

from reactor.cli.options import AsJson, connect, new_app, run_ids
from reactor.cli.output import hint, say, show_json, warn

app = new_app()


@app.command("open")
def open_centre(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="Open at this run.", autocompletion=lambda: run_ids()),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Start a browser, or only print the link.")] = True,
    widget: Annotated[bool, typer.Option("--widget", help="Print the widget's script tag instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open Reactor's web pages in a browser, with a one-time link that signs you in."""
    if widget:
        _print_tag(as_json)
        return
    link = connect().call("POST", "sign-in-links")
    if run:
        link["url"] += f"/runs/{quote(run, safe='')}"
    if as_json:
        show_json(link)
        return
    say(link["url"])
    hint("The link works once, for two minutes.")
    if browser and _has_screen():
        webbrowser.open(link["url"])


def _print_tag(as_json: bool) -> None:
    widget = connect().call("GET", "widget")
    if as_json:
        show_json(widget)
    else:
        say(widget["tag"])
    if not widget["origins"]:
        warn("no page may show it yet; add the page's origin to the allowed_origins setting")


def _has_screen() -> bool:
    """Without a screen, a text browser would take the terminal and use up the link."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
