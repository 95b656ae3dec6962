"""The `reactor apply` command."""

import typer

from reactor.cli.approval import is_review, show_approval
from reactor.cli.changes import hint_at_other_changes, show_files
from reactor.cli.formatting import View
from reactor.cli.options import AsJson, ChangeStep, RunId, Yes, connect, new_app, user_agrees
from reactor.cli.output import ExitCode, Span, Tone, hint, say, show_json, warn
from reactor.client import Client
from reactor.words import change_subject
from reactor_core.errors import InvalidInput

app = new_app()


@app.command()
def apply(id: RunId, yes: Yes = False, step: ChangeStep = None, as_json: AsJson = False) -> None:
    """Apply or publish a change that a run has kept.

    It shows the files and asks first. For a run that waits for a review, it is the approval.
    """
    if id.endswith((".yaml", ".yml", ".json")):
        raise InvalidInput(f"`apply` takes a run; to store the rules of a file, use `reactor define {id}`")
    client = connect()
    run = client.call("GET", "runs", id)
    if is_review(run) and step in (None, run["approval"]["calls"][0]["change"]):
        _approve(client, run, yes, as_json)
        return
    change = client.call("GET", "runs", id, "apply", query={"step": step})
    verb = "apply" if change["folder"] else "publish"
    if not as_json:
        say(
            Span(run["id"], Tone.STRONG),
            f" of {run['rule']} has kept {change_subject(change['step'])}: {change['words']}",
        )
        show_files(change)
        for warning in change["warnings"]:
            warn(warning)
    if not user_agrees(f"{verb.capitalize()} it to {change['to']}?", yes=yes):
        hint("Nothing was changed.")
        raise typer.Exit(ExitCode.FAILED)
    body = {"step": change["step"], "fingerprint": change["fingerprint"]}
    run = client.call("POST", "runs", id, "apply", body=body)
    if as_json:
        show_json(run)
        return
    if change["folder"]:
        say(f"Applied to {change['to']}.")
        hint(f"`reactor undo {run['id']}` takes it back.")
    else:
        say(f"Published to {change['to']}", f": {run['pull_request']}" if run["pull_request"] else ".")
    hint_at_other_changes(change, "apply", "kept", "undone")


def _approve(client: Client, run: View, yes: bool, as_json: bool) -> None:
    question = run["approval"]
    if not as_json:
        show_approval(client, run)
    verb = question["calls"][0]["tool"]
    if not user_agrees(f"{verb.capitalize()} it?", yes=yes):
        hint(f"{run['id']} still waits; `reactor reject {run['id']}` ends it.")
        raise typer.Exit(ExitCode.FAILED)
    run = client.call("POST", "runs", run["id"], "apply", body={"expires_at": question["expires_at"]})
    if as_json:
        show_json(run)
    else:
        say(f"Approved. {run['id']} goes on, and will {verb} it.")
        hint(f"`reactor trace {run['id']} --follow` shows how that ends.")
