"""Prints a run's trace as a timeline."""

from collections.abc import Iterator, Sequence

from reactor.cli.approval import show_approval
from reactor.cli.changes import file_lines
from reactor.cli.formatting import View, as_text, dollars, duration_text, excerpt
from reactor.cli.live_output import LiveOutput
from reactor.cli.output import MARKS, Part, Span, Tone, say, say_lines
from reactor.cli.tables import wrapped
from reactor.cli.times import local, seconds
from reactor.client import Client
from reactor.words import counted
from reactor_core.clock import format_duration

_MARKS = MARKS | {None: Span("●", Tone.ACCENT)}
_OFFSET, _KIND = 8, 11
_INDENT = _OFFSET + 3 + _KIND
_RAIL = Span(f"{'':{_OFFSET}} │ {'':{_KIND}}", Tone.FAINT)
_FIRST_LINES, _LAST_LINES = 2, 6
_MAX_FILES = 8
_SHOWN_DETAILS = ("output", "stderr")


class Timeline:
    """Prints one run. It remembers what it has printed, so that a live run can be drawn again and again."""

    def __init__(self, client: Client, full: bool = False) -> None:
        self._client = client
        self._full = full
        self._drawn: int | None = None
        self._running: list[View] = []
        self._asked: View | None = None
        self._delay = ""
        self._output = LiveOutput()

    def draw(self, run: View) -> None:
        """Adds what is new since the last call."""
        self.draw_steps(run)
        if run["approval"] and run["approval"] != self._asked:
            say()
            show_approval(self._client, run)
            say(f"Answer with `reactor approve {run['id']}` or `reactor reject {run['id']}`.")
        self._asked = run["approval"]
        delay = run.get("waits_for", run["message"]) if run["status"] == "queued" else ""
        if delay and delay not in (self._delay, *(step["text"] for step in run["trace"][-1:])):
            say_lines((_RAIL, Span(line, Tone.WARNING)) for line in wrapped(delay, _INDENT))
        self._delay = str(delay)
        if run["finished_at"] and (totals := _totals(run)):
            say(Span(f"{'':{_INDENT}}{totals}", Tone.FAINT))

    def draw_steps(self, run: View) -> None:
        """Adds only the new steps and the new output of commands."""
        if self._drawn is None:
            say(Span(run["id"], Tone.STRONG), f" of {run['rule']}, {local(run['created_at'])}")
        # Running steps come last in the trace, and leave it when their results arrive.
        running = [step for step in run["trace"] if step["data"].get("running")]
        ended = run["trace"][: len(run["trace"]) - len(running)]
        new = [*ended[self._drawn :], *(step for step in running if step not in self._running)]
        say_lines(line for step in new for line in self._lines(run, step))
        self._drawn, self._running = len(ended), running
        printed = self._output.new_lines(run, with_command=not running)
        say_lines((_RAIL, Span(line, Tone.FAINT)) for text in printed for line in wrapped(text, _INDENT))

    def _lines(self, run: View, step: View) -> Iterator[Sequence[Part]]:
        offset = format_duration(max(0, seconds(step["time"]) - seconds(run["created_at"])))
        nesting = "  " * step["data"].get("depth", 0) if step["kind"] == "condition" else ""
        lines = wrapped(_headline(step) + _time_and_tokens(step["data"]), _INDENT + len(nesting))
        first, *rest = (nesting + line for line in lines)
        kind = Span(f" {step['kind']:{_KIND}}", Tone.STRONG)
        yield [Span(f"{'+' + offset:>{_OFFSET}} ", Tone.FAINT), _MARKS[step["ok"]], kind, first]
        yield from ((_RAIL, line) for line in rest)
        if step["kind"] == "change" and isinstance(files := step["data"].get("files"), list):
            shown = files if self._full else files[:_MAX_FILES]
            yield from ([_RAIL, *line] for line in file_lines(shown, ""))
            if hidden := len(files) - len(shown) + step["data"].get("more_files", 0):
                yield [_RAIL, Span(f"… {hidden:,} more (reactor diff {run['id']} --stat)", Tone.FAINT)]
            yield from (
                [_RAIL, Span(f"{'commit':9}", Tone.FAINT), line] for line in step["data"].get("commits", ())
            )
            return
        for detail in self._details(run, step):
            yield from ([_RAIL, Span(line, Tone.FAINT)] for line in self._shortened(detail))

    def _details(self, run: View, step: View) -> Iterator[str]:
        if step["kind"] == "event":
            if (event := run["event"]) and event["payload"] not in (None, "", {}):
                yield as_text(event["payload"]) if self._full else excerpt(event["payload"])
        elif self._full:
            yield from (f"{name}: {as_text(value)}" for name, value in step["data"].items())
        else:
            texts = (as_text(value).strip() for name in _SHOWN_DETAILS if (value := step["data"].get(name)))
            yield from (text for text in texts if not _headline(step).endswith(text))

    def _shortened(self, text: str) -> list[str]:
        lines = list(wrapped(text, _INDENT))
        hidden = len(lines) - _FIRST_LINES - _LAST_LINES
        if self._full or hidden < 2:
            return lines
        return [*lines[:_FIRST_LINES], f"… {hidden:,} more lines (trace --full)", *lines[-_LAST_LINES:]]


def _headline(step: View) -> str:
    """A step's text, without the part that only repeats the output that is printed below it."""
    text: str = step["text"]
    subject, _, said = text.partition(": ")
    output = as_text(step["data"].get("output", "")).strip()
    repeats = said and "\n" in output and " ".join(output.split()).startswith(said[:40].rstrip("…"))
    return subject if repeats else text


def _time_and_tokens(data: View) -> str:
    if data.get("running"):
        return " …"
    parts = [format_duration(data["elapsed"])] if data.get("elapsed", 0) >= 0.001 else []
    if data.get("tokens"):
        parts.append(counted(data["tokens"], "token"))
    return f" ({', '.join(parts)})" if parts else ""


def _totals(run: View) -> str:
    parts = (
        duration_text(run) and f"took {duration_text(run)}",
        run["attempts"] > 1 and counted(run["attempts"], "attempt"),
        run["tokens"] and counted(run["tokens"], "token"),
        run["cost"] and dollars(run["cost"]),
        run["count"] > 1 and f"stands for {run['count']:,} matches",
    )
    return ", ".join(filter(None, parts))
