"""The `reactor check` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import ExitCode, Span, Tone, say, say_lines, show_json
from reactor.words import counted

app = new_app()


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER", help="Rule files, or folders.")],
    as_json: AsJson = False,
) -> None:
    """Find the mistakes in rule files, and run their tests. Needs no daemon."""
    from reactor.insight import check as checking
    from reactor.insight.offline import Offline

    found = checking.check(Offline(), paths)
    if as_json:
        show_json(
            {
                "ok": not found.errors,
                "rules": found.rules,
                "workflows": found.workflows,
                "tests": {"passed": found.passed, "failed": found.failed},
                "errors": [each.as_json() for each in found.errors],
                "warnings": [each.as_json() for each in found.warnings],
            }
        )
    else:
        say_lines((Span("warning: ", Tone.WARNING), str(each)) for each in found.warnings)
        say_lines([str(each)] for each in found.errors)
        facts = [counted(found.rules, "rule")]
        if found.workflows:
            facts.append(counted(found.workflows, "workflow"))
        if tests := found.passed + found.failed:
            facts.append(f"{found.passed:,} of {counted(tests, 'test')} passed")
        verdict = (
            Span(counted(len(found.errors), "error"), Tone.BAD) if found.errors else Span("OK", Tone.GOOD)
        )
        say(verdict, f" ({', '.join(facts)})")
    if found.errors:
        raise typer.Exit(ExitCode.FAILED)
