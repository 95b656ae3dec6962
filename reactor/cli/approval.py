"""What a waiting run would do. None of the work is shortened, since an approval covers all of it."""

from reactor.cli.output import Span, Tone, say, say_block
from reactor.cli.times import relative
from reactor.cli.wording import View, as_text, excerpt

_BAR = Span("    │ ", Tone.FAINT)


def show_question(run: View) -> None:
    question = run["approval"]
    say(Span(run["id"], Tone.STRONG), f" of {run['rule']} waits for approval of this:")
    for entry in question["work"]:
        details = {name: value for name, value in entry.items() if name not in ("position", "kind", "text")}
        place = entry.get("position", entry["kind"])
        say(
            "  ", Span(entry["kind"], Tone.STRONG), Span(f" ({place})" * (place != entry["kind"]), Tone.FAINT)
        )
        say_block(as_text(entry["text"]), _BAR)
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
        say_block(excerpt(event["payload"], 600), _BAR)
    say(f"The request expires {relative(question['expires_at'])}.")


def _show_details(details: View) -> None:
    for name, value in details.items():
        if value in (None, {}):
            continue
        label, text = Span(f"    {name}:", Tone.BAD if name == "error" else Tone.FAINT), as_text(value)
        if "\n" in text:
            say(label)
            say_block(text, _BAR)
        else:
            say(label, " ", text)
