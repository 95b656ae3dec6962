"""The `reactor retry` command."""

from typing import Annotated

import typer

from reactor.cli.following import Follow, Wait, report
from reactor.cli.options import AsJson, connect, is_run_id, new_app, rule_names, run_ids
from reactor.cli.output import hint, say, show_json
from reactor.words import counted

app = new_app()


def _targets(incomplete: str) -> list[str]:
    return [*run_ids("failed"), *run_ids("blocked"), *run_ids("cancelled"), *rule_names(incomplete)]


@app.command()
def retry(
    target: Annotated[
        str,
        typer.Argument(metavar="RUN_OR_RULE", help="A run's id, or a rule's name.", autocompletion=_targets),
    ],
    status: Annotated[
        str | None,
        typer.Option(
            "--status", metavar="STATUS", help="For a rule: blocked (the default), failed or cancelled."
        ),
    ] = None,
    wait: Wait = False,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Try a run again, or all of a rule's blocked runs.

    Each keeps its event and passes the guards again. A rule's rejected and superseded runs are left alone.
    """
    client = connect()
    if status is None and is_run_id(target):
        report(
            client, client.call("POST", "runs", target, "retry"), wait=wait, follow=follow, as_json=as_json
        )
        return
    if wait or follow:
        raise typer.BadParameter("--wait and --follow are for one run, not for a rule")
    status = (status or "blocked").lower()
    reply = client.call("POST", "rules", target, "retry", body={"status": status})
    if as_json:
        show_json(reply)
    elif reply["retried"]:
        say(f"Retried {counted(len(reply['retried']), f'{status} run')} of {target}.")
        hint(f"`reactor history {target}` shows how they fare.")
    else:
        say(f"{target} has no {status} run to retry.")
