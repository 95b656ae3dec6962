"""The `reactor status` command."""

from typing import Annotated

import typer

from reactor.cli.approval import is_review, review_summary
from reactor.cli.formatting import (
    View,
    by_state,
    excerpt,
    health,
    outcome,
    result_line,
    show_needs,
    spend,
    state,
)
from reactor.cli.options import AnyRule, AsJson, connect, new_app
from reactor.cli.output import Span, Tone, hint, say, say_lines, show_document, show_json
from reactor.cli.tables import show_facts, wrapped
from reactor.cli.times import in_full, relative
from reactor.client import Client, RequestRefused
from reactor.words import counted
from reactor_core.errors import InvalidInput

app = new_app()
_MAX_QUEUE_SEARCHED = 1000


@app.command()
def status(
    name: AnyRule = None,
    as_yaml: Annotated[bool, typer.Option("--yaml", help="Print only the rule's definition.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one rule in full, or the daemon as a whole."""
    if as_yaml and name is None:
        raise typer.BadParameter("--yaml needs a rule's name")
    client = connect()
    view = client.call("GET", "status") if name is None else _find_rule(client, name)
    if as_json:
        show_json(view)
    elif as_yaml:
        show_document(view["yaml"])
    elif name is None:
        _show_daemon(view)
    else:
        _show_rule(client, view)


def _find_rule(client: Client, name: str) -> View:
    try:
        rule: View = client.call("GET", "rules", name)
    except RequestRefused:
        if mistakes := [
            each["text"] for each in client.call("GET", "status")["mistakes"] if each["rule"] == name
        ]:
            raise InvalidInput("\n".join([f'the rule "{name}" did not load:', *mistakes])) from None
        raise
    return rule


def _show_daemon(daemon: View) -> None:
    say(Span(f"Reactor {daemon['version']}", Tone.STRONG), f" is running at {daemon['url']}")
    show_facts(
        [
            ("Since", in_full(daemon["started_at"])),
            ("Home", daemon["home"]),
            ("Time zone", daemon["timezone"]),
            ("Model", daemon["model"] or "none; the built-in agent needs REACTOR_MODEL"),
            ("Rules", by_state(daemon["rules"])),
            ("Runs", _open_runs_text(daemon) or "none under way"),
            ("Today", spend(daemon["budget"])),
            ("Health", health(daemon["needs"])),
        ]
    )
    show_needs(daemon["needs"])


def _show_rule(client: Client, rule: View) -> None:
    source, event, run = rule["health"], rule["last_event"], rule["last_run"]
    say(Span(rule["name"], Tone.STRONG), ": ", state(rule))
    say_lines([line] for text in (rule["description"], rule["words"]) if text for line in wrapped(text, 0))
    say()
    failing = f"{source['error']} ({counted(source['failures'], 'failure')} in a row)"
    show_facts(
        [
            ("Paused", rule["paused_because"]),
            ("Failing", None if source["ok"] else Span(failing, Tone.BAD)),
            ("Address", rule["hook"] and f"{client.url}{rule['hook']}"),
            ("Next", in_full(rule["next_at"])),
            ("Last event", _last_event(event) if event else "none yet"),
            ("Last run", _last_run(client, run) if run else "none yet"),
            ("Runs", _open_runs_text(rule)),
            ("Held up", _wait_reason(client, rule)),
            ("Cooldown", rule["cooldown_until"] and f"until {in_full(rule['cooldown_until'])}"),
            ("Today", spend(rule["budget"])),
            ("Risk", "high: each run waits for approval" if rule["risk"] == "high" else None),
            ("Workspace", rule["workspace"]),
            ("From", _origin(rule)),
        ]
    )
    show_needs(rule["needs"], with_rule=False)
    if rule["state"] == "disabled":
        hint("Set `enabled: true` in its definition to turn it on.")
    elif event and not run:
        hint(f"`reactor explain {rule['name']}` says why it has not fired.")


def _last_event(event: View) -> str:
    content = event["payload"] if event["meta"].get("ok", True) else "a failed read"
    return f"{relative(event['time'])}: {excerpt(content)}"


def _last_run(client: Client, run: View) -> str:
    line = f"{run['id']} {outcome(run).text}, {relative(run['created_at'])}{_review(client, run)}"
    return f"{line}\n{excerpt(result_line(run))}"


def _review(client: Client, run: View) -> str:
    if run["status"] == "awaiting-approval" and is_review(run := client.call("GET", "runs", run["id"])):
        return f": review {review_summary(run)}"
    return ""


def _wait_reason(client: Client, rule: View) -> str | None:
    """Later runs may only be waiting behind an older one, which has the reason."""
    if not rule["waiting"]:
        return None
    query = {"rule": rule["name"], "status": "queued", "limit": _MAX_QUEUE_SEARCHED}
    if not (queue := client.call("GET", "runs", query=query)):
        return None
    oldest = client.call("GET", "runs", queue[-1]["id"])
    reasons = [step["text"] for step in oldest["trace"][-1:] if step["kind"] == "guard"]
    reason = oldest["message"] or next(iter(reasons), None)
    return reason and f"{oldest['id']}: {reason}"


def _open_runs_text(view: View) -> str:
    return ", ".join(f"{view[kind]:,} {kind}" for kind in ("running", "waiting") if view[kind])


def _origin(rule: View) -> str:
    if rule["file"]:
        return ":".join(str(part) for part in (rule["file"], rule["line"]) if part)
    return f"defined by the {rule['origin']}"
