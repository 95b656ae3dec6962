"""The `reactor approve` command."""

import typer

from reactor.cli.approval import show_approval
from reactor.cli.following import Follow, Wait, report
from reactor.cli.formatting import outcome
from reactor.cli.options import AsJson, WaitingRun, Yes, connect, new_app, user_declines
from reactor.cli.output import ExitCode, hint
from reactor_core.errors import Conflict

app = new_app()


@app.command()
def approve(
    id: WaitingRun,
    yes: Yes = False,
    wait: Wait = False,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Show exactly what a waiting run would do or has changed, and let it go ahead.

    On a terminal it asks first. To look without approving, use `reactor trace RUN`.
    """
    client = connect()
    run = client.call("GET", "runs", id)
    if not run["approval"]:
        raise Conflict(f"{run['id']} waits for no approval; it is {outcome(run).text}")
    if not as_json:
        show_approval(client, run)
    if user_declines("Approve?", ask=not (yes or as_json)):
        hint(f"{run['id']} still waits; `reactor reject {run['id']}` ends it.")
        raise typer.Exit(ExitCode.FAILED)
    # The time of expiry identifies the request, so that a later, unseen request is not approved.
    approved = client.call("POST", "runs", id, "approve", body={"expires_at": run["approval"]["expires_at"]})
    report(client, approved, wait=wait, follow=follow, as_json=as_json)
