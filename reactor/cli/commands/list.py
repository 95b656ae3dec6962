"""The `reactor list` command."""

from collections.abc import Callable
from typing import Annotated

import typer

from reactor.cli.formatting import View, outcome, show_needs, state
from reactor.cli.options import AsJson, connect, new_app
from reactor.cli.output import Part, Span, columns, hint, show_json
from reactor.cli.tables import show_table
from reactor.cli.times import table_time

app = new_app()
_TERMINAL_LIMIT = 200


@app.command()
def list_rules(
    search: Annotated[str, typer.Argument(metavar="TEXT", help="Part of a name or description.")] = "",
    only: Annotated[
        str | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only rules in this state: active, paused, disabled, unconfirmed or suggested.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            metavar="N",
            min=1,
            help="How many rules to list. By default 200 on a terminal, and otherwise all.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the rules, and what needs you."""
    client = connect()
    if limit is None and columns() and not as_json:
        limit = _TERMINAL_LIMIT
    query = {"search": search, "state": only and only.lower(), "limit": limit and limit + 1}
    found = client.call("GET", "rules", query=query)
    rules = found[:limit]
    if as_json:
        show_json(rules)
    elif rules:
        when = table_time()
        show_table(
            ("Rule", "State", "Source", "Next", "Last run", "Description"),
            [_row(rule, when) for rule in rules],
            shorten=("Description",),
            optional=("Description", "Next", "Source"),
        )
        if len(found) > len(rules):
            hint(f"These are the first {limit:,}; narrow them with `reactor list TEXT`, or raise --limit.")
    elif search or only:
        hint("No rule matches.")
    else:
        hint("No rules yet. Save this as hello.yaml, then `reactor define hello.yaml`:")
        for line in ("name: hello", "source: {kind: cron, every: 1m}", "actions: [{kind: log, text: Hello}]"):
            hint(f"  {line}")
    show_needs(client.call("GET", "status")["needs"])


def _row(rule: View, when: Callable[[str | None], str]) -> tuple[Part, ...]:
    last: Part = ""
    if run := rule["last_run"]:
        last = Span(f"{run['status']} {when(run['created_at'])}", outcome(run).tone)
    return rule["name"], state(rule), rule["source"], when(rule["next_at"]), last, rule["description"]
