"""The `reactor service` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import Span, Tone, say, show_json, warn
from reactor.cli.service_files import launchd_agent, systemd_unit
from reactor.home import Home
from reactor.launch import own_command

app = new_app()


@app.callback()
def service() -> None:
    """Keep the daemon running, with systemd or launchd."""


@app.command()
def install(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE_OR_FOLDER", exists=True, help="Rule files to serve."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a systemd user unit, or on macOS a launchd agent, and say how to start it."""
    home = Home.find()
    home.create()
    command = [*own_command(), "serve", *(str(path.absolute()) for path in paths or ())]
    file = (launchd_agent if sys.platform == "darwin" else systemd_unit)(command, home)
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.path.write_text(file.text, encoding="utf-8")
    if as_json:
        show_json({"path": str(file.path), "start": file.start})
        return
    say(f"Wrote {file.path}. Start it with:")
    for line in file.start:
        say("  ", Span(line, Tone.ACCENT))
    say(f"A service does not see your shell's variables: put keys in {home.path / '.env'}.")
    if home.daemon_url():
        warn(f"a daemon is running on this home; stop it first (its pid is in {home.path / 'daemon.json'})")
