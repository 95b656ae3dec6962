"""The `reactor retry` command."""

from typing import Annotated

import typer

from reactor.cli.following import Follow, Wait, report
from reactor.cli.options import AsJson, connect, is_run_id, new_app, rule_names, run_ids
from reactor.cli.output import ExitCode, hint, say, show_json, warn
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
            "--status",
            metavar="STATUS",
            help="Retry all of the rule's runs with this status: failed, blocked or cancelled.",
        ),
    ] = None,
    wait: Wait = False,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Try a run again, or a rule's failed and blocked runs.

    Each keeps its event and passes the guards again. A rule's rejected and dismissed runs are left alone.
    """
    client = connect()
    if status is None and is_run_id(target):
        report(
            client, client.call("POST", "runs", target, "retry"), wait=wait, follow=follow, as_json=as_json
        )
        return
    if wait or follow:
        raise typer.BadParameter("--wait and --follow are for one run, not for a rule")
    status = status and status.lower()
    reply = client.call("POST", "rules", target, "retry", body={"status": status})
    noun = f"{status} run" if status else "run"
    if as_json:
        show_json(reply)
    elif reply["retried"]:
        say(f"Retried {counted(len(reply['retried']), noun)} of {target}.")
        hint(f"`reactor history {target}` shows their results.")
    elif not reply["not_retried"]:
        say(f"{target} has no {noun} to retry.")
        if not status:
            hint("`--status failed` or `--status blocked` also takes runs that recur, or were dismissed.")
    if reply["not_retried"]:
        if not as_json:
            for left in reply["not_retried"]:
                warn(f"{counted(left['count'], noun)} could not start again: {left['why']}")
        raise typer.Exit(ExitCode.FAILED)
