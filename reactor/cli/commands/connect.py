"""The `reactor connect` commands."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import hint, say, show_document, show_json
from reactor.home import Home
from reactor.launch import own_command

app = new_app("Give an agent Reactor's tools.")


@app.command("claude-code")
def claude_code(as_json: AsJson = False) -> None:
    """The command that adds Reactor to Claude Code."""
    if as_json:
        show_json(_servers(_server()))
        return
    hint("Run this once; it holds for all your projects:")
    say(
        shlex.join(
            ["claude", "mcp", "add", "--transport", "stdio", "--scope", "user", "reactor", "--", *_server()]
        )
    )


@app.command()
def codex(as_json: AsJson = False) -> None:
    """The table for Codex's config.toml."""
    command, *args = _server()
    # The first start also starts the daemon, which can outlast Codex's ten seconds on a busy machine.
    keys = {"command": command, "args": args, "startup_timeout_sec": 60}
    if as_json:
        show_json({"mcp_servers": {"reactor": keys}})
        return
    hint("Add this to ~/.codex/config.toml:")
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
    show_document("[mcp_servers.reactor]\n" + "".join(lines))


@app.command()
def cursor(as_json: AsJson = False) -> None:
    """The entry for Cursor's mcp.json."""
    if not as_json:
        hint("Add this to .cursor/mcp.json in your project:")
    # Cursor does not promise to start a server in the project's folder.
    show_json(_servers([*_server(), "--folder", "${workspaceFolder}"]))


@app.command()
def dsh(
    dsh_home: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default DSH_HOME, or ~/.dsh.")
    ] = None,
    origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Where you open DSH Web, if not on port 3080.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the plugin out again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add Reactor's plugin to DeepSeek Harness."""
    from reactor.dsh import setup

    home, patch = Home.find(), setup.patch_path(dsh_home)
    if remove:
        removed = setup.disconnect(home, patch)
        answer: dict[str, object] = {"removed": removed}
        words = f"Took the plugin out of {patch}; its tasks stay." if removed else f"{patch} has no plugin."
    else:
        stale = setup.connect(home, patch, origin or ()) and home.daemon_url() is not None
        answer = {"origins": home.dsh_origins(), "restart_daemon": stale}
        words = f"The plugin is in {patch}. Start DSH again, then try: /cron list"
        if stale:
            words += "\nRestart the daemon too, so that DSH Web may show the widget."
    if as_json:
        show_json({"patch": str(patch), **answer})
    else:
        for line in words.splitlines():
            say(line)


def _server() -> list[str]:
    """A client passes on few variables, so a chosen home goes in the command."""
    home = ["--home", str(Home.find().path)] if os.environ.get("REACTOR_HOME") else []
    return [*own_command(), "mcp", *home]


def _servers(argv: list[str]) -> dict[str, object]:
    return {"mcpServers": {"reactor": {"type": "stdio", "command": argv[0], "args": argv[1:]}}}
