"""The `reactor confirm` command."""

from typing import Annotated

import typer

from reactor.cli.formatting import View
from reactor.cli.options import AnyRule, AsJson, Yes, connect, new_app, user_declines
from reactor.cli.output import QUOTE_BAR, ExitCode, Span, Tone, hint, say, say_block, show_answer, show_json
from reactor.cli.tables import show_facts
from reactor_core.errors import Conflict

app = new_app()


@app.command()
def confirm(
    name: AnyRule = None,
    refuse: Annotated[bool, typer.Option("--refuse", help="Remove the rule instead.")] = False,
    yes: Yes = False,
    fingerprint: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Confirm the rule only if it still has this fingerprint."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what an agent's rule asks for, and let it start.

    On a terminal it asks first. Without RULE it only shows the rules that wait.
    """
    client = connect()
    if name is None:
        _show_all(client.call("GET", "confirmations"), as_json)
        return
    if refuse:
        answer, words = client.call("POST", "rules", name, "refuse"), f"Refused and removed {name}."
    else:
        rule = client.call("GET", "rules", name)
        if not (asked := rule["confirmation"]):
            raise Conflict(f'"{name}" is {rule["state"]}, and waits for no confirmation')
        if not as_json:
            _show(asked)
        if user_declines("Confirm?", ask=not (yes or as_json)):
            hint(f"{name} still waits; `reactor confirm {name} --refuse` removes it.")
            raise typer.Exit(ExitCode.FAILED)
        seen = {"fingerprint": fingerprint or asked["fingerprint"]}
        answer = client.call("POST", "rules", name, "confirm", body=seen)
        words = f"Confirmed {name}; it is {answer['state']}."
    show_answer(answer, words, as_json)


def _show_all(waiting: list[View], as_json: bool) -> None:
    if as_json:
        show_json(waiting)
        return
    for asked in waiting:
        _show(asked)
        say()
    hint("Answer with `reactor confirm RULE`, or add --refuse." if waiting else "No rule waits for you.")


def _show(asked: View) -> None:
    say(Span(asked["name"], Tone.STRONG), " was defined by an agent, and asks for:")
    for need in asked["needs"]:
        say(Span("  - ", Tone.WARNING), need)
    say_block(asked["yaml"], QUOTE_BAR)
    sandbox = "on" if asked["sandbox"] else Span("off: its commands can do all that you can", Tone.BAD)
    facts = [(key, asked[key]) for key in ("session", "workspace", "fingerprint")]
    show_facts([*facts, ("sandbox", sandbox)])
