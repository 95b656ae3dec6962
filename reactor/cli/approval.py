"""Prints what a waiting run would do. The work is never shortened, since an approval covers all of it."""

from collections.abc import Iterable

from reactor.cli.changes import diff_lines, show_files, warn_of_missing_files
from reactor.cli.formatting import View, as_text, excerpt
from reactor.cli.output import QUOTE_BAR, Span, Tone, columns, say, say_lines, warn
from reactor.cli.times import relative
from reactor.client import Client, RequestRefused
from reactor.words import change_subject, review_in_words, safe, with_sandbox_in_words

_MAX_INLINE_LENGTH = 50


def is_review(run: View) -> bool:
    """Whether the run waits for the review of a change."""
    return bool(run["approval"]) and any("change" in call for call in run["approval"]["calls"])


def review_summary(run: View) -> str:
    return review_in_words(run["approval"]["calls"][0])


def show_approval(client: Client, run: View) -> None:
    if is_review(run):
        _show_review(client, run)
    else:
        _show_work(run)
    say(f"The request expires {relative(run['approval']['expires_at'])}.")


def _show_review(client: Client, run: View) -> None:
    (call,) = run["approval"]["calls"]
    asked, step = call["arguments"], call["change"]
    try:
        change = client.call("GET", "runs", run["id"], "diff", query={"step": step, "readable": True})
        problem = None
    except RequestRefused as refusal:  # On a remote worker, the question is all that the daemon has.
        change, problem = asked | {"patch": asked["diff"], "files_without_original": []}, refusal
    say(Span(run["id"], Tone.STRONG), f" of {run['rule']} waits for your review of {change_subject(step)}:")
    _quote_lines(diff_lines(change["patch"]))
    _show_report(run)
    # A long diff scrolls away, so what matters most stands next to the question.
    show_files(change)
    if more := change.get("more_files"):
        say(f"  and {more:,} more")
    say(f"It would {call['tool']} this to {asked['to']}: {asked['change']}.")
    say_lines((Span("It waits because ", Tone.WARNING), f"{reason}.") for reason in asked["reasons"])
    warn_of_missing_files(change)
    if problem:
        warn(f"a long diff is shown only in part, since {problem}")


def _show_work(run: View) -> None:
    question = run["approval"]
    say(Span(run["id"], Tone.STRONG), f" of {run['rule']} waits for approval of this:")
    for entry in map(with_sandbox_in_words, question["work"]):
        details = {name: value for name, value in entry.items() if name not in ("position", "kind", "text")}
        place = entry.get("position", entry["kind"])
        say(
            "  ", Span(entry["kind"], Tone.STRONG), Span(f" ({place})" * (place != entry["kind"]), Tone.FAINT)
        )
        _quote(as_text(entry["text"]))
        _show_details(details)
    if not question["calls"]:
        _show_report(run)
    for call in question["calls"]:
        say("  ", Span(as_text(call["tool"]), Tone.STRONG), Span(" (the agent's tool call)", Tone.FAINT))
        _show_details({name: value for name, value in call.items() if name not in ("tool", "arguments")})
        arguments = call.get("arguments")
        _show_details(arguments if isinstance(arguments, dict) else {"arguments": arguments})
    for event in filter(None, (*run["earlier_events"], run["event"])):
        note = f" ({event['id']}; in full with trace {'--json' if run['earlier_events'] else '--full'})"
        say("  ", Span("event", Tone.STRONG), Span(note, Tone.FAINT))
        _quote(excerpt(event["payload"], 600))
        if event["meta"].get("ok") is False:
            _show_details({"error": event["meta"].get("error")})


def _show_report(run: View) -> None:
    if run["summary"]:
        say("  ", Span("report", Tone.STRONG), Span(" (the run's summary so far)", Tone.FAINT))
        _quote(run["summary"])


def _quote(text: str) -> None:
    _quote_lines(Span(line.expandtabs(4)) for line in text.split("\n"))


def _quote_lines(given: Iterable[Span]) -> None:
    """Puts the quote bar before every line on the screen, so that none can look like Reactor's own."""
    lines = [Span(safe(line.text), line.tone) for line in given]
    if room := columns():
        from rich.cells import chop_cells

        room = max(room - len(QUOTE_BAR.text), 2)
        lines = [Span(piece, line.tone) for line in lines for piece in chop_cells(line.text, room) or [""]]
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
