"""Shows a run that has just been started, at once or when it has ended."""

from collections.abc import Callable
from typing import Annotated

import typer

from reactor.cli.approval import is_review, review_summary
from reactor.cli.formatting import View, outcome, result_text
from reactor.cli.output import ExitCode, Span, Tone, hint, say, say_block, show_json
from reactor.cli.timeline import Timeline
from reactor.client import Client, DaemonUnreachable
from reactor.words import counted

Wait = Annotated[
    bool, typer.Option("--wait", help="Wait until the run ends. The exit code tells the result.")
]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Like --wait, and show each step.")]
_EXIT_CODES = {
    "succeeded": ExitCode.OK,
    "failed": ExitCode.FAILED,
    "blocked": ExitCode.BLOCKED,
    "cancelled": ExitCode.CANCELLED,
}


def wait_for_end(client: Client, run: View, watcher: Callable[[View], None], *, output: bool = False) -> View:
    """Shows `watcher` the run with its trace after each change, and returns it as it ended.

    With `output`, it also does so twice a second while a command of the run is at work.
    """
    try:
        # The first update comes at once, so no change can fall between subscribing and reading.
        for _ in client.updates(run=run["id"], output="true" if output else None):
            latest: View = client.call("GET", "runs", run["id"])
            watcher(latest)
            if latest["status"] in _EXIT_CODES:
                return latest
    except DaemonUnreachable:
        pass  # A daemon that stops may close its port before its last update has been read.
    except KeyboardInterrupt:
        say(err=True)
        hint(f"{run['id']} goes on; `reactor cancel {run['id']}` ends it.")
        raise
    raise DaemonUnreachable(f"the daemon stopped before {run['id']} ended; the run is not lost")


def report(client: Client, run: View, *, wait: bool, follow: bool, as_json: bool) -> None:
    """Shows the run. With `wait` or `follow`, it shows how the run ends, and exits with its code."""
    if wait or follow:
        run = _show_until_end(client, run, follow=follow, as_json=as_json)
    elif not as_json:
        show_run(run)
    if as_json:
        show_json(run)
    if wait or follow:
        raise typer.Exit(_EXIT_CODES[run["status"]])


def report_items(client: Client, first: View, *, wait: bool, follow: bool, as_json: bool) -> None:
    """Like `report`, for the runs of `for_each`. The exit code is that of the first that did not succeed."""
    ids = first["runs"]
    if not as_json:
        say(f"Started {counted(len(ids), 'run')} of {first['rule']}, for its items: {ids[0]} to {ids[-1]}.")
    awaited = ids if wait or follow else ()
    ended = [_show_until_end(client, {"id": id}, follow=follow, as_json=as_json) for id in awaited]
    if as_json:
        show_json((ended[0] if ended else first) | {"runs": ids})
    raise typer.Exit(next(filter(None, (_EXIT_CODES[run["status"]] for run in ended)), ExitCode.OK))


def _show_until_end(client: Client, run: View, *, follow: bool, as_json: bool) -> View:
    """Waits for the run, and returns it as it ended. With `as_json` it prints nothing."""
    if as_json:
        return wait_for_end(client, run, lambda _: None)
    if follow:
        return wait_for_end(client, run, Timeline(client).draw, output=True)
    ended = wait_for_end(client, run, _ApprovalHint().update)
    show_run(ended)
    return ended


def show_run(run: View) -> None:
    say(Span(run["id"], Tone.STRONG), f" of {run['rule']}: ", outcome(run))
    if text := result_text(run):
        say_block(text)
    if run["tokens"] and run["summary"] not in ("", text):
        say("The agent said:")
        say_block(run["summary"])
    if run["finished_at"] and run.get("change_state"):
        _show_change(run)
    if run["status"] == "awaiting-approval":
        hint(_how_to_approve(run))
    elif run["status"] not in _EXIT_CODES:
        hint(f"`reactor trace {run['id']} --follow` shows it as it goes.")
    elif run["status"] == "failed":
        hint(f"`reactor trace {run['id']}` shows each step.")


def _show_change(run: View) -> None:
    state, id = run["change_state"], run["id"]
    place = run["pull_request"] or (run["branch"] and f"the branch {run['branch']}")
    files = f" to {counted(len(run['changes']), 'file')}" if run["changes"] else ""
    if state == "kept" and run["branch"]:
        say(f"Its change{files} is pushed to the branch {run['branch']}, but has no pull request yet.")
        hint(f"`reactor diff {id}` shows it, and `reactor retry {id}` tries to open the pull request again.")
        return
    ending = ", and not applied." if state == "kept" else "."
    say(f"Its change{files} is {state}", f": {place}" if place else ending)
    options = {"published": "", "applied": f", and `reactor undo {id}` takes it back"}
    hint(f"`reactor diff {id}` shows it{options.get(state, f', and `reactor apply {id}` applies it')}.")


def _how_to_approve(run: View) -> str:
    return f"`reactor approve {run['id']}` shows what would run, and asks."


class _ApprovalHint:
    """Says that the run waits for approval, because a silent wait would look like a hang."""

    def __init__(self) -> None:
        self._asked: View | None = None

    def update(self, run: View) -> None:
        if run["approval"] and run["approval"] != self._asked:
            if is_review(run):
                hint(f"Waiting for your review of {review_summary(run)}.")
                hint(f"`reactor approve {run['id']}` shows the diff, and asks.")
            else:
                hint(f"Waiting for approval: {_how_to_approve(run)}")
        self._asked = run["approval"]
