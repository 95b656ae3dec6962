"""The `reactor spend` command."""

from typing import Annotated

import typer

from reactor.cli.formatting import View, dollars
from reactor.cli.options import AsJson, connect, new_app
from reactor.cli.output import hint, say, show_json
from reactor.cli.tables import show_table
from reactor.words import counted

app = new_app()


@app.command()
def spend(
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="The first day to count, such as 30d or 2030-06-01.")
    ] = "7d",
    as_json: AsJson = False,
) -> None:
    """Show runs, tokens and cost, by rule and by day."""
    report = connect().call("GET", "spend", query={"since": since})
    if as_json:
        show_json(report)
        return
    total = report["total"]
    amounts = f"{counted(total['runs'], 'run')}, {counted(total['tokens'], 'token')}"
    say(f"Since {report['since']}: {amounts}", f", {dollars(total['cost'])}" if total["cost"] else "")
    for key, rows in (("rule", report["rules"]), ("day", report["days"])):
        if rows:
            say()
            show_table(
                (key, "runs", "tokens", "cost"), [(row[key], *_cells(row)) for row in rows], shorten=("rule",)
            )
    if any(row["tokens"] and not row["cost"] for row in report["rules"]):
        hint("Tokens without a cost are from a model that is free, or has no known price; see `model_price`.")
    if report["pruned"]:
        hint("Earlier days are not kept; see `limits.history_time`.")


def _cells(row: View) -> tuple[str, str, str]:
    tokens = f"{row['tokens']:,}" if row["tokens"] else ""
    return f"{row['runs']:,}", tokens, dollars(row["cost"]) if row["cost"] else ""
