"""The `reactor test` command."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.drafts import FileOrRule, RuleInFile, rule_arguments, rule_file
from reactor.cli.inputs import STDIO, read_payload
from reactor.cli.options import AsJson, Payload, connect, daemon_is_running, new_app
from reactor.cli.output import MARKS, Span, Tone, say, say_block, show_json
from reactor.cli.times import in_full
from reactor.words import with_sandbox_in_words
from reactor_core.errors import InvalidInput
from reactor_core.event import Json

app = new_app()
_SHOWN_SEPARATELY = ("position", "kind", "text", "error", "written")


@app.command()
def test(
    target: FileOrRule,
    payload: Payload = None,
    previous: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The earlier payload, for conditions such as `changed`."),
    ] = None,
    meta: Annotated[
        str | None, typer.Option(metavar="FILE", help="The event's meta: a file or JSON.")
    ] = None,
    rule: RuleInFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a rule would do with one event. Nothing runs or changes.

    A rule file needs no daemon.
    """
    given = {"payload": payload, "previous": previous, "meta": meta}
    if list(given.values()).count(STDIO) > 1:
        raise typer.BadParameter("only one of --payload, --previous and --meta can be standard input")
    event = {key: read_payload(value) for key, value in given.items() if value is not None}
    if not isinstance(event.get("meta", {}), dict):
        raise InvalidInput("--meta must be a JSON object, such as '{\"status\": 503}'")
    if payload is not None:
        event.setdefault("meta", {})  # So that a payload of null is still a payload.
    path = rule_file(target)
    if path and ("meta" in event or path.is_dir() or not daemon_is_running()):
        report = _without_daemon(path, rule, event)
    else:
        report = connect().call("POST", "dry-run", body=rule_arguments(target, path, rule) | event)
    if as_json:
        show_json(report)
    else:
        _show(report)


def _without_daemon(path: Path, name: str | None, given: dict[str, Json]) -> Json:
    from reactor.insight.dry_run import DryRun, event_of, memory_after
    from reactor.insight.offline import Offline, only_rule
    from reactor.insight.samples import Sampler

    offline, now = Offline(), time.time()
    live = only_rule(offline.rules(offline.read([path]), str(path), name), str(path))
    sampler, source = Sampler(live), live.definition.rule.source
    if "meta" in given:
        reading = sampler.reading(given.get("payload"), given["meta"])
    elif source.is_schedule:
        reading = source.tick(int(now))
    else:
        raise InvalidInput("give the event with --payload FILE; only a daemon knows a source's last one")
    event = event_of(reading, now)
    memory = memory_after(live, given["previous"], event) if "previous" in given else None
    return DryRun.of(live, event, memory).report(offline.executor)


def _show(report: Json) -> None:
    say(Span(report["rule"], Tone.STRONG), ": ", report["answer"])
    if (event := report["event"])["id"] != "evt-0":
        say(Span(f"  on {event['id']} of {in_full(event['time'])}", Tone.FAINT))
    for line in report["outline"]:
        say("  " * (line["depth"] + 1), MARKS[line["ok"]], " ", line["text"])
    if guards := report["guards"]:
        lifts = f"; that lifts at {in_full(guards['lifts_at'])}" if guards["lifts_at"] else ""
        say("  ", MARKS[guards["outcome"] == "start"], f" guards: {guards['message']}{lifts}")
    if report["work"]:
        say("It would run:" if report["fires"] or report["clears"] else "When it fires, it runs:")
    for step in map(with_sandbox_in_words, report["work"]):
        say("  ", Span(step["kind"], Tone.ACCENT), Span(f" ({step['position']})", Tone.FAINT))
        say_block(str(step["text"]), "    ")
        for key, value in step.items():
            if key not in _SHOWN_SEPARATELY and (value or value is False):
                say(Span(f"    {key}: ", Tone.FAINT), json.dumps(value, ensure_ascii=False))
        if "error" in step:
            say("    ", MARKS[False], f" this would fail: {step['error']}")
