"""Runs the real daemon on the demonstration's project, and tells what happens."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio.from_thread import start_blocking_portal

from reactor.cli.banner import command_to_type
from reactor.cli.changes import diff_lines
from reactor.cli.formatting import View
from reactor.cli.output import Span, Tone, say, say_block, say_lines
from reactor.cli.timeline import Timeline
from reactor.client import Client, DaemonUnreachable
from reactor.daemon import open_daemon, run_daemon
from reactor.demo.model import MODEL_NAME, scripted_model
from reactor.demo.project import FAILED_BUILD, RULE, RULE_FILE, STATUS_FILE, write_project
from reactor.home import Home
from reactor.logs import configure_logs
from reactor.runtime import Runtime
from reactor.settings import Settings, load_settings
from reactor_core.errors import ReactorError


def show_demonstration() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the folder is removed then too
    with TemporaryDirectory(prefix="reactor-demo-") as temporary, scripted_model() as model_url:
        folder = Path(temporary).resolve()
        write_project(folder)
        _say_label()
        _heading("1. A small project has a bug, so its test fails. This rule watches the builds:")
        say_block(RULE)
        with _daemon(folder, model_url) as client:
            _heading(f"2. {STATUS_FILE} becomes {FAILED_BUILD}, and an agent goes to work:")
            (folder / STATUS_FILE).write_text(FAILED_BUILD)
            run = _follow_until_review(client)
            _heading(
                "3. The first try only edited the test, and was refused. The second passed, with this diff:"
            )
            change = client.call("GET", "runs", run["id"], "diff", query={"readable": True})
            say_lines(("  ", line) for line in diff_lines(change["patch"]))
    say()
    say("The project stays as it was until you approve such a change. The demonstration ends here.")
    say("Next, docs/tutorial.md lets you apply and undo the change, and then use a real model.")
    say("To run rules of your own: ", Span(f"{command_to_type()} serve FOLDER", Tone.ACCENT))


def serve_demonstration(folder: Path) -> None:
    def on_ready(runtime: Runtime) -> None:
        _say_label()
        say(Span("Reactor is ready", Tone.GOOD), f" at {runtime.url}. Ctrl-C stops it.")
        say("Go on with docs/tutorial.md in another terminal, which begins with:")
        say("  ", Span(f"cd {shlex.quote(str(folder))}", Tone.ACCENT))
        say("  ", Span('export REACTOR_HOME="$PWD/home"', Tone.ACCENT))

    write_project(folder)
    with scripted_model() as model_url:
        run_daemon(*_prepare_daemon(folder, model_url), [folder / RULE_FILE], on_ready)


def _prepare_daemon(folder: Path, model_url: str) -> tuple[Home, Settings]:
    """Also changes this process's environment, since the user's settings could send real notices."""
    for name in [name for name in os.environ if name.upper().startswith("REACTOR_")]:
        if name != "REACTOR_SANDBOX":  # It says what works on this machine.
            del os.environ[name]
    # The rule's check needs a python3, and the machine may have none but Reactor's own.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    home = Home(folder / "home")
    return home, load_settings(
        home, port=0, model=MODEL_NAME, model_url=model_url, log_level="error", drain_time=0
    )


@contextmanager
def _daemon(folder: Path, model_url: str) -> Iterator[Client]:
    """The daemon runs in a thread of this process, so it cannot outlive the command."""
    home, settings = _prepare_daemon(folder, model_url)
    configure_logs(settings.log_level)
    with start_blocking_portal(backend_options={"use_uvloop": True}) as portal:
        daemon = portal.wrap_async_context_manager(open_daemon(home, settings, [folder / RULE_FILE]))
        daemon.__enter__()
        try:
            yield Client(home)
        finally:
            daemon.__exit__(None, None, None)  # The command's own error is no failure of the daemon.


def _follow_until_review(client: Client) -> View:
    timeline = Timeline(client)
    for _ in client.updates():
        for listed in client.call("GET", "runs"):
            run: View = client.call("GET", "runs", listed["id"])
            timeline.draw_steps(run | {"trace": _main_steps(run), "running_commands": []})
            if run["approval"]:
                return run
            if run["finished_at"]:
                raise ReactorError(f"the demonstration cannot go on here: {run['message']}")
    raise DaemonUnreachable("the demonstration's daemon has stopped")


def _main_steps(run: View) -> list[View]:
    """The finished steps, without times and tokens. Only answers and failures keep their output."""
    steps = []
    for step in run["trace"]:
        output = step["data"].get("output")
        if step["data"].get("running") or (step["kind"] == "model" and step["ok"] and not output):
            continue
        shown = step["kind"] == "model" or step["ok"] is False
        steps.append(step | {"data": {"output": output} if shown and output else {}})
    return steps


def _say_label() -> None:
    say(Span("This is a scripted demonstration.", Tone.WARNING), " A fixed script stands in for the model.")
    say("The daemon, the agent's tools, the sandbox and the check are real.")


def _heading(text: str) -> None:
    say()
    say(Span(text, Tone.STRONG))
