"""The `reactor resume` command."""

from reactor.cli.formatting import state
from reactor.cli.options import AsJson, RuleName, connect, new_app
from reactor.cli.output import say, show_json
from reactor.cli.times import relative

app = new_app()


@app.command()
def resume(name: RuleName, as_json: AsJson = False) -> None:
    """Let a paused rule fire again."""
    rule = connect().call("POST", "rules", name, "resume")
    if as_json:
        show_json(rule)
    else:
        say(
            f"{name} is ",
            state(rule),
            f", and next due {relative(rule['next_at'])}." if rule["next_at"] else ".",
        )
