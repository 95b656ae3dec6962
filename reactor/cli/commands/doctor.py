"""The `reactor doctor` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, connect, daemon_is_running, new_app, version_mismatch
from reactor.cli.output import MARKS, ExitCode, Span, Tone, say, show_json
from reactor.client import DaemonUnreachable
from reactor.words import counted
from reactor_core.event import Json

app = new_app()
_MARKS = {"ok": MARKS[True], "warning": Span("!", Tone.WARNING), "fault": MARKS[False]}


@app.command()
def doctor(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE_OR_FOLDER", help="More rules to examine, besides the daemon's."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the home, disk, database, model and sandbox, and whether each rule can run.

    It spends no tokens.
    """
    running = daemon_is_running()
    try:
        found: list[Json] = connect().call("GET", "doctor") if running else []
    except DaemonUnreachable as error:
        found = [{"topic": "daemon", "status": "fault", "text": f"{error}; restart it", "rule": None}]
    if mismatch := version_mismatch():
        found.append({"topic": "daemon", "status": "fault", "text": mismatch, "rule": None})
    if paths or not running:
        import anyio

        from reactor.insight.doctor import examine_offline

        found += [each.as_json() for each in anyio.run(examine_offline, paths or [], not running)]
    faults = sum(each["status"] == "fault" for each in found)
    if as_json:
        show_json({"ok": not faults, "checks": found})
    else:
        for each in found:
            about = f"{each['rule']}: " if each["topic"] == "rule" else ""
            say(_MARKS[each["status"]], Span(f" {each['topic']:<10} ", Tone.FAINT), about, each["text"])
        say(_conclusion(faults, sum(each["status"] == "warning" for each in found)))
    if faults:
        raise typer.Exit(ExitCode.FAILED)


def _conclusion(faults: int, warnings: int) -> Span:
    if faults:
        return Span(f"{counted(faults, 'fault')} found.", Tone.BAD)
    if warnings:
        return Span(f"No fault found. See the {counted(warnings, 'warning')} above.", Tone.WARNING)
    return Span("No fault found.", Tone.GOOD)
