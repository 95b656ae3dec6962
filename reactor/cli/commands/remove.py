"""The `reactor remove` command."""

from reactor.cli.options import AsJson, RuleName, connect, new_app
from reactor.cli.output import show_answer
from reactor.words import counted

app = new_app()


@app.command()
def remove(name: RuleName, as_json: AsJson = False) -> None:
    """Remove a rule that was stored with `define` or by an agent, and cancel its unfinished runs."""
    reply = connect().call("DELETE", "rules", name)
    cancelled = f" and cancelled {counted(reply['cancelled'], 'run')}" if reply["cancelled"] else ""
    show_answer(reply, f"Removed {name}{cancelled}. Its history stays.", as_json)
