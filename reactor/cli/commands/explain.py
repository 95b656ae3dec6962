"""The `reactor explain` command."""

from reactor.cli.options import AsJson, RuleName, connect, new_app
from reactor.cli.output import MARKS, Span, Tone, say, say_lines, show_json
from reactor.cli.tables import wrapped

app = new_app()
_INDENT = 14


@app.command()
def explain(rule: RuleName, as_json: AsJson = False) -> None:
    """Say why a rule did or did not fire."""
    found = connect().call("GET", "rules", rule, "explain")
    if as_json:
        show_json(found)
        return
    say(Span(found["answer"], Tone.STRONG))
    if found["fix"]:
        say(Span("Next: ", Tone.ACCENT), found["fix"])
    say()
    for each in found["evidence"]:
        inset = "  " * each["depth"]
        first, *rest = (inset + line for line in wrapped(each["text"], _INDENT + len(inset)))
        say(MARKS[each["ok"]], Span(f" {each['topic']}".ljust(_INDENT - 1), Tone.FAINT), first)
        say_lines((" " * _INDENT, line) for line in rest)
