from reactor.cli.options import AsJson, RuleName, connect, new_app
from reactor.cli.output import counted, say, show_json

app = new_app()


@app.command()
def remove(name: RuleName, as_json: AsJson = False) -> None:
    """Remove a defined rule and cancel its unfinished runs."""
    reply = connect().call("DELETE", "rules", name)
    if as_json:
        show_json(reply)
    else:
        cancelled = f" and cancelled {counted(reply['cancelled'], 'run')}" if reply["cancelled"] else ""
        say(f"Removed {name}{cancelled}. Its history stays.")
