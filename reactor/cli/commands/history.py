"""The `reactor history` command."""

from typing import Annotated

import typer

from reactor.cli.formatting import duration_text, outcome, result_line
from reactor.cli.options import AnyRule, AsJson, connect, new_app
from reactor.cli.output import Part, hint, show_json
from reactor.cli.tables import show_table
from reactor.cli.times import table_time

app = new_app()


@app.command()
def history(
    rule: AnyRule = None,
    limit: Annotated[
        int, typer.Option("--limit", "-n", metavar="N", min=1, max=1_000_000, help="How many runs to list.")
    ] = 50,
    status: Annotated[
        str | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="Only runs with this status, such as failed or awaiting-approval.",
        ),
    ] = None,
    failure: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS", help="Only failures of this class: transient, repairable or dangerous."
        ),
    ] = None,
    before: Annotated[str | None, typer.Option(metavar="RUN", help="Only runs older than this one.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only runs since this time, such as 12h or 2030-06-01.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Only runs before this time.")] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    filters = {"status": status and status.lower(), "failure": failure and failure.lower(), "before": before}
    filters |= {"since": since, "until": until}
    runs = connect().call("GET", "runs", query={"rule": rule, "limit": limit, **filters})
    if as_json:
        show_json(runs)
    elif runs:
        when = table_time()
        rows: list[tuple[Part, ...]] = [
            (
                *(run["id"], run["rule"], outcome(run), when(run["created_at"]), duration_text(run)),
                *(f"{run['tokens']:,}" if run["tokens"] else "", result_line(run)),
            )
            for run in runs
        ]
        show_table(
            ("Run", "Rule", "Status", "When", "Took", "Tokens", "Summary"),
            rows,
            shorten=("Summary", "Rule"),
            optional=("Took", "Tokens", "Summary"),
        )
        if len(runs) == limit:
            hint(f"For older runs, add `--before {runs[-1]['id']}`.")
    elif any(filters.values()):
        hint("No run matches.")
    else:
        name = rule or "RULE"
        hint(f"No runs yet. `reactor run {name}` starts one; `reactor explain {name}` says why it is quiet.")
