"""The `reactor reply` command."""

from typing import Annotated

import typer

from reactor.cli.following import Follow, Wait, report
from reactor.cli.options import AsJson, RunId, connect, new_app

app = new_app()


@app.command()
def reply(
    id: RunId,
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="What to tell the agent.")],
    wait: Wait = False,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Answer a run's agent, which goes on with its conversation and its change."""
    client = connect()
    run = client.call("POST", "runs", id, "reply", body={"text": " ".join(text)})
    report(client, run, wait=wait, follow=follow, as_json=as_json)
