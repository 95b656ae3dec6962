"""The `reactor token` command."""

from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import show_answer
from reactor.home import Home, TokenKind

app = new_app()


@app.command()
def token(
    webhook: Annotated[bool, typer.Option("--webhook", help="The token that only sends webhooks.")] = False,
    agent: Annotated[bool, typer.Option("--agent", help="An agent's token, which cannot approve.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the owner's token, or one with fewer rights. Needs no daemon."""
    if webhook and agent:
        raise typer.BadParameter("give --webhook or --agent, not both")
    kind = TokenKind.WEBHOOK if webhook else TokenKind.AGENT if agent else TokenKind.OWNER
    secret = Home.find().token(kind)
    show_answer({"kind": kind, "token": secret}, secret, as_json)
