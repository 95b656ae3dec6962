"""The `reactor` command: runs one subcommand, and turns whatever stops it into a message and an exit code."""

import gc
import os
import sys

import typer
from typer.main import get_command

from reactor.cli.options import COMPLETE_VARIABLE, complete, version_mismatch
from reactor.cli.output import ExitCode, Span, Tone, discard_output, say, show_json
from reactor.cli.root import app
from reactor.client import DaemonUnreachable, RequestRefused
from reactor_core.errors import ReactorError


def main() -> None:
    # Most commands end before collecting garbage could pay.
    gc.set_threshold(100_000)
    try:
        code = _run(sys.argv[1:])
    except BrokenPipeError:
        discard_output()
        code = ExitCode.CLOSED_PIPE
    except (KeyboardInterrupt, typer.Abort):
        code = ExitCode.INTERRUPTED
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        return complete(get_command(app), instruction)
    root, as_json = get_command(app), "--json" in arguments
    try:
        with root.make_context("reactor", _normalize(arguments)) as context:
            root.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        used = getattr(error, "ctx", None)
        hint = f"\n`{used.command_path} --help` shows how to use it." if used else ""
        _show_error({"error": error.format_message() + ("" if as_json else hint)}, as_json)
        return error.exit_code
    except BrokenPipeError:
        raise
    except (ReactorError, OSError) as error:
        _show_error(
            error.reply if isinstance(error, RequestRefused) else {"error": _error_text(error)}, as_json
        )
        return ExitCode.NO_DAEMON if isinstance(error, DaemonUnreachable) else ExitCode.FAILED
    except (LookupError, TypeError):
        # The answers of another release have other fields.
        if not (mismatch := version_mismatch()):
            raise
        _show_error({"error": mismatch}, as_json)
        return ExitCode.FAILED
    return ExitCode.OK


def _normalize(arguments: list[str]) -> list[str]:
    match arguments:
        case [] | ["help", *_]:
            return [*arguments[1:], "--help"]
        case ["--json", command, *rest]:
            return [command, *rest, "--json"]
    return arguments


def _error_text(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _show_error(reply: dict[str, str], as_json: bool) -> None:
    if as_json:
        show_json(reply, err=True)
        return
    first, *rest = reply["error"].split("\n")
    say(Span("reactor: ", Tone.BAD), first, err=True)
    for line in rest:
        say("  ", line, err=True)
