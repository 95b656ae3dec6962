"""The `reactor connect` commands."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import hint, say, show_document, show_json
from reactor.home import Home
from reactor.launch import own_command

app = new_app("Give an agent Reactor's tools.")

# The first start also starts the daemon, which can outlast a client's own limit on a busy machine.
_START_SECONDS = 60


@app.command("claude-code")
def claude_code(as_json: AsJson = False) -> None:
    """Print the command that adds Reactor to Claude Code."""
    _show_command("claude mcp add --transport stdio --scope user reactor --", as_json)


@app.command()
def gemini(as_json: AsJson = False) -> None:
    """Print the command that adds Reactor to Gemini CLI."""
    _show_command("gemini mcp add --scope user reactor", as_json)


@app.command()
def opencode(as_json: AsJson = False) -> None:
    """Print the entry for opencode.json."""
    if not as_json:
        hint("Add this to ~/.config/opencode/opencode.json:")
    server = {"type": "local", "command": _server(), "timeout": _START_SECONDS * 1000}
    show_json({"mcp": {"reactor": server}})


@app.command()
def codex(as_json: AsJson = False) -> None:
    """Print the table for Codex's config.toml."""
    command, *args = _server()
    keys = {"command": command, "args": args, "startup_timeout_sec": _START_SECONDS}
    # Otherwise `codex exec` cancels each call. The daemon itself asks the owner where that is needed.
    keys["default_tools_approval_mode"] = "approve"
    keys["required"] = True  # Otherwise Codex begins without the tools while the daemon starts.
    if as_json:
        show_json({"mcp_servers": {"reactor": keys}})
        return
    hint("Add this to ~/.codex/config.toml:")
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
    show_document("[mcp_servers.reactor]\n" + "".join(lines))


@app.command()
def cursor(as_json: AsJson = False) -> None:
    """Print the entry for Cursor's mcp.json."""
    if not as_json:
        hint("Add this to .cursor/mcp.json in your project:")
    # Cursor does not promise to start a server in the project's folder.
    show_json(_servers([*_server(), "--folder", "${workspaceFolder}"]))


@app.command()
def dsh(
    dsh_home: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="DSH's own folder. By default DSH_HOME, or ~/.dsh.")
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
    """It names the home, since a client may not pass on REACTOR_HOME or XDG_DATA_HOME."""
    return [*own_command(), "mcp", "--home", str(Home.find().path)]


def _show_command(start: str, as_json: bool) -> None:
    if as_json:
        show_json(_servers(_server()))
        return
    hint("Run this once; it applies to all your projects:")
    say(f"{start} {shlex.join(_server())}")


def _servers(argv: list[str]) -> dict[str, object]:
    return {"mcpServers": {"reactor": {"type": "stdio", "command": argv[0], "args": argv[1:]}}}
