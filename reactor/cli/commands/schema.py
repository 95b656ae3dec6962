"""The `reactor schema` command."""

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import show_json

app = new_app()


@app.command()
def schema(as_json: AsJson = True) -> None:
    """Print the JSON Schema of a rule file, for an editor."""
    from reactor.rules.schema import rule_json_schema

    show_json(rule_json_schema())
