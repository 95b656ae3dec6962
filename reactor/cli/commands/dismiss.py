"""The `reactor dismiss` command."""

from typing import Annotated

import typer

from reactor.cli.options import AsJson, connect, is_run_id, new_app, rule_names, run_ids
from reactor.cli.output import hint, say, show_json
from reactor.words import counted

app = new_app()


def _targets(incomplete: str) -> list[str]:
    return [*run_ids("failed"), *run_ids("blocked"), *rule_names(incomplete)]


@app.command()
def dismiss(
    target: Annotated[
        str | None,
        typer.Argument(metavar="RUN_OR_RULE", help="A run's id, or a rule's name.", autocompletion=_targets),
    ] = None,
    daemon: Annotated[bool, typer.Option("--daemon", help="Dismiss the daemon's own problems.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Dismiss all that can be dismissed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take failed runs and past problems off the list of what needs you.

    A dismissed run stays in the history, and can still be retried.
    """
    if (target is not None) + daemon + everything != 1:
        raise typer.BadParameter("name one run or rule, or give --daemon or --all")
    client = connect()
    if target is None:
        reply = client.call("POST", "dismiss", body={"everything": everything})
    else:
        reply = client.call("POST", "runs" if is_run_id(target) else "rules", target, "dismiss")
    if as_json:
        show_json(reply)
    elif parts := [counted(reply[f"{noun}s"], noun) for noun in ("run", "problem") if reply[f"{noun}s"]]:
        say(f"Dismissed {' and '.join(parts)}.")
    else:
        say("There is nothing to dismiss.")
        hint("An approval, a mistake or a failing source leaves the list when you have dealt with it.")
