"""The `reactor define` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.formatting import state
from reactor.cli.inputs import STDIO, read_input
from reactor.cli.options import AsJson, connect, new_app
from reactor.cli.output import Span, Tone, say, say_block, show_json
from reactor.cli.times import in_full
from reactor_core.errors import InvalidInput

app = new_app()


@app.command()
def define(
    file: Annotated[str, typer.Argument(metavar="FILE", help="YAML or JSON; - for standard input.")],
    as_json: AsJson = False,
) -> None:
    """Store a file's rules in the daemon, replacing those of the same names.

    They stay across restarts, and later edits of the file change nothing. With any mistake, none is stored.
    """
    path = Path(file).expanduser()
    if path.is_dir():
        raise InvalidInput(f"{file} is a folder; define one file, or use `reactor serve {file}`")
    text, client = read_input(file), connect()
    query = {"file": "stdin" if file == STDIO else file, "base": path.absolute().parent}
    rules = client.call("POST", "rules", query=query, body=text)
    if as_json:
        show_json(rules)
        return
    if not rules:
        say("Defined the file's workflows.")
    for rule in rules:
        say("Defined ", Span(rule["name"], Tone.STRONG), ": ", state(rule))
        say_block(rule["words"])
        if rule["hook"]:
            say(f"  Address: {client.url}{rule['hook']}")
        if rule["next_at"]:
            say(f"  Next: {in_full(rule['next_at'])}")
