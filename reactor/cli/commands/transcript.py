"""The `reactor transcript` command."""

from reactor.cli.formatting import View, as_text
from reactor.cli.options import AsJson, RunId, connect, new_app
from reactor.cli.output import MARKS, QUOTE_BAR, Part, Span, Tone, hint, say, say_block, show_json
from reactor.cli.times import seconds
from reactor_core.clock import format_duration

app = new_app()


@app.command()
def transcript(id: RunId, as_json: AsJson = False) -> None:
    """Show all that a run's agent was told, said and did."""
    view = connect().call("GET", "runs", id, "transcript")
    if as_json:
        show_json(view)
    elif entries := view["entries"]:
        say(Span(view["run"], Tone.STRONG), f" of {view['rule']}")
        for entry in entries:
            _show(entry, f"+{format_duration(max(0, seconds(entry['time']) - seconds(entries[0]['time'])))}")
    else:
        hint(f"No agent has worked in {view['run']}; `reactor trace {view['run']}` shows its steps.")


def _show(entry: View, offset: str) -> None:
    def section(text: str, *title: Part) -> None:
        say()
        say(*title, Span(f"  {offset}", Tone.FAINT))
        if text:
            say_block(text, QUOTE_BAR)

    match entry["kind"]:
        case "instructions":
            section(f"{entry['text']}\nTools: {', '.join(entry['tools'])}", Span("instructions", Tone.STRONG))
        case "prompt":
            section(entry["text"], Span("told", Tone.STRONG))
        case "result":
            section(entry["text"], MARKS[entry["ok"]], Span(f" {entry['tool']}", Tone.STRONG))
        case _:
            if thinking := entry.get("thinking"):
                section(thinking, Span("thought", Tone.ACCENT))
            if entry["text"] or not entry.get("calls"):
                section(entry["text"], Span("said" if entry["text"] else "said nothing", Tone.ACCENT))
            for call in entry.get("calls", ()):
                section(_arguments_text(call["arguments"]), Span(f"called {call['tool']}", Tone.ACCENT))


def _arguments_text(arguments: object) -> str:
    if not isinstance(arguments, dict):
        return as_text(arguments or "")
    texts = {name: as_text(value) for name, value in arguments.items()}
    return "\n".join(
        f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts.items()
    )
