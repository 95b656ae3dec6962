"""The `reactor pause` command."""

from reactor.cli.options import AsJson, RuleName, connect, new_app
from reactor.cli.output import say, show_json
from reactor.words import counted

app = new_app()


@app.command()
def pause(name: RuleName, as_json: AsJson = False) -> None:
    """Stop a rule from firing until it is resumed."""
    rule = connect().call("POST", "rules", name, "pause")
    if as_json:
        show_json(rule)
        return
    say(f"Paused {name}; `reactor resume {name}` ends the pause.")
    if rule["running"]:
        say(f"{counted(rule['running'], 'run')} under way will finish.")
    if rule["waiting"]:
        say(f"{counted(rule['waiting'], 'run')} will go on waiting.")
