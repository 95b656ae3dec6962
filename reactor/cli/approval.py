"""What a waiting run would do. None of the work is shortened, since an approval covers all of it."""

from reactor.cli.formatting import View, as_text, excerpt
from reactor.cli.output import QUOTE_BAR, Span, Tone, columns, safe, say, say_lines
from reactor.cli.times import relative

_MAX_INLINE_LENGTH = 50


def show_approval(run: View) -> None:
    question = run["approval"]
    say(Span(run["id"], Tone.STRONG), f" of {run['rule']} waits for approval of this:")
    for entry in question["work"]:
        details = {name: value for name, value in entry.items() if name not in ("position", "kind", "text")}
        place = entry.get("position", entry["kind"])
        say(
            "  ", Span(entry["kind"], Tone.STRONG), Span(f" ({place})" * (place != entry["kind"]), Tone.FAINT)
        )
        _quote(as_text(entry["text"]))
        _show_details(details)
    for call in question["calls"]:
        say("  ", Span(as_text(call["tool"]), Tone.STRONG), Span(" (the agent's tool call)", Tone.FAINT))
        _show_details({name: value for name, value in call.items() if name not in ("tool", "arguments")})
        arguments = call.get("arguments")
        _show_details(arguments if isinstance(arguments, dict) else {"arguments": arguments})
    if event := run["event"]:
        say(
            "  ", Span("event", Tone.STRONG), Span(f" ({event['id']}; in full with trace --full)", Tone.FAINT)
        )
        _quote(excerpt(event["payload"], 600))
    say(f"The request expires {relative(question['expires_at'])}.")


def _quote(text: str) -> None:
    """Every character shows, and every line of the screen has the bar, so none can pass for Reactor's."""
    lines = [safe(line.expandtabs(4)) for line in text.split("\n")]
    if room := columns():
        from rich.cells import chop_cells

        lines = [
            piece for line in lines for piece in chop_cells(line, max(room - len(QUOTE_BAR.text), 2)) or [""]
        ]
    say_lines((QUOTE_BAR, line) for line in lines)


def _show_details(details: View) -> None:
    for name, value in details.items():
        if value in (None, {}):
            continue
        label, text = Span(f"    {name}:", Tone.BAD if name == "error" else Tone.FAINT), as_text(value)
        if "\n" in text or len(text) > _MAX_INLINE_LENGTH:
            say(label)
            _quote(text)
        else:
            say(label, " ", text)
