"""The `reactor backtest` command."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, TextIO

import typer

from reactor.cli.drafts import FileOrRule, RuleInFile, rule_arguments, rule_file
from reactor.cli.inputs import STDIO
from reactor.cli.options import AsJson, connect, daemon_is_running, new_app
from reactor.cli.output import Span, Tone, say, show_json
from reactor.cli.tables import show_facts
from reactor.cli.times import local
from reactor.client import DaemonUnreachable
from reactor_core.errors import InvalidInput
from reactor_core.event import Json
from reactor_core.parsing.text import decode_text

app = new_app()
_MAX_UPLOAD_SIZE = 4 * 1024 * 1024
_FIRINGS_SHOWN = 10


@app.command()
def backtest(
    target: FileOrRule,
    events: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Replay these JSON lines instead. This needs no daemon."),
    ] = None,
    rule: RuleInFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a rule would have done with the recorded events. Nothing runs or changes."""
    path = rule_file(target)
    asks_daemon = daemon_is_running() and not (path and path.is_dir())
    if events is None:
        if path and not asks_daemon:
            reports = _without_daemon(path, rule, None, "")
        else:
            reports = connect().call("POST", "backtest", body=rule_arguments(target, path, rule))
    else:
        with _rereadable(events) as file:
            name = "stdin" if events == STDIO else events
            if path and not (asks_daemon and file.stat().st_size <= _MAX_UPLOAD_SIZE):
                reports = _without_daemon(path, rule, file, name)
            else:
                with _text(file, name) as lines:
                    given = {"events": lines.read(), "events_file": name}
                reports = connect().call("POST", "backtest", body=rule_arguments(target, path, rule) | given)
    if as_json:
        show_json(reports)
        return
    for index, report in enumerate(reports):
        if index:
            say()
        _show(report)


@contextmanager
def _rereadable(given: str) -> Iterator[Path]:
    """Each rule reads the events afresh, so that they need not fit in memory. A pipe is saved for that."""
    if given != STDIO and (path := Path(given).expanduser()).is_file():
        yield path
        return
    with sys.stdin.buffer if given == STDIO else path.open("rb") as pipe, NamedTemporaryFile() as saved:
        shutil.copyfileobj(pipe, saved)
        saved.flush()
        yield Path(saved.name)


@contextmanager
def _text(file: Path, name: str) -> Iterator[TextIO]:
    """Opens the file as a stream, because it may be too large to decode at once."""
    with file.open("rb") as start:
        encoding = decode_text(start.read(4)).encoding
    try:
        with file.open(encoding=encoding) as lines:
            yield lines
    except UnicodeDecodeError:
        raise InvalidInput(f"{name}: the file is not UTF-8 text; save it as UTF-8") from None


def _without_daemon(path: Path, name: str | None, events: Path | None, events_name: str) -> list[Json]:
    from reactor.insight.backtest import Backtest
    from reactor.insight.event_lines import parsed_lines
    from reactor.insight.offline import Offline
    from reactor.insight.pacing import run_to_end

    offline, now, reports = Offline(), time.time(), []
    for live in offline.rules(offline.read([path]), str(path), name):
        replay = Backtest(live, offline.settings)
        if events:
            with _text(events, events_name) as lines:
                run_to_end(replay.replay_given(parsed_lines(lines, events_name), events_name, now))
        elif live.definition.rule.source.is_schedule:
            run_to_end(replay.forecast(now))
        elif daemon_is_running():
            raise InvalidInput(f"{path} is a folder; name one file to replay recorded events")
        else:
            raise DaemonUnreachable(
                "recorded events need the daemon; start it with `reactor serve`, or give --events FILE.jsonl"
            )
        reports.append(replay.report())
    return reports


def _show(report: Json) -> None:
    say(Span(report["rule"], Tone.STRONG), ": ", report["answer"])
    live, fired = report["live"] if report["events"] else None, report["fired"][-_FIRINGS_SHOWN:]
    spends = report["events"] and report["spend"]["basis"] != "none"
    earlier = report["runs"] - len(fired)
    facts = [
        ("  period", report["from"] and f"{local(report['from'])} to {local(report['to'])}"),
        ("  fires", (f"({earlier:,} earlier)\n" if earlier else "") + _listed(fired)),
        ("  tokens", report["spend"]["text"] if spends else None),
        ("  live rule", live and live["text"]),
        ("  draft only", live and _listed(live["examples"]["only_draft"])),
        ("  live only", live and _listed(live["examples"]["only_live"])),
        ("  note", "\n".join(report["notes"])),
    ]
    show_facts(facts)


def _listed(firings: list[Json]) -> str:
    return "\n".join(
        "  ".join(
            filter(
                None, (local(each["time"]), each["event"], each["entity"], each["clearing"] and "on_clear")
            )
        )
        for each in firings
    )
