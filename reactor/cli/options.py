"""What all commands share: their app, their client, common options, and completion in the shell."""

import re
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.completion import shell_complete
from typer.main import get_install_completion_arguments

from reactor import __version__
from reactor.client import Client
from reactor.home import Home
from reactor.words import safe
from reactor_core.errors import InvalidInput, ReactorError

COMPLETE_VARIABLE = "_REACTOR_COMPLETE"
"""The shell sets it when it asks for completions."""
_MAX_COMPLETIONS = 1000


def new_app(help: str | None = None) -> typer.Typer:
    """The Typer app of one command. `help` is for a command that has subcommands."""
    if help is None:  # Passing None on would hide a callback's docstring.
        return typer.Typer(add_completion=False, rich_markup_mode=None)
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None)


def connect() -> Client:
    """The daemon of the home that `--home` or REACTOR_HOME names."""
    return Client(Home.find())


def daemon_is_running() -> bool:
    return Home.find().daemon_url() is not None


def version_mismatch() -> str | None:
    """What to tell the owner if the daemon is of another release, as after an upgrade without a restart."""
    if (running := Home.find().daemon_version()) in (None, __version__):
        return None
    return f"the daemon runs version {running}, and this command is version {__version__}; restart the daemon"


def complete(root: Any, instruction: str) -> int:
    """Prints a shell's completion script (`source_bash`), or the words that the shell asks for."""
    # Typer registers its shells when it makes its completion options, which Reactor does not show.
    get_install_completion_arguments()
    return shell_complete(root, {}, "reactor", COMPLETE_VARIABLE, instruction)


def rule_names(incomplete: str) -> list[str]:
    query = {"search": incomplete, "limit": _MAX_COMPLETIONS}
    with suppress(ReactorError, OSError):
        return [rule["name"] for rule in connect().call("GET", "rules", query=query)]
    return []


def run_ids(status: str | None = None) -> list[str]:
    with suppress(ReactorError, OSError):
        return [run["id"] for run in connect().call("GET", "runs", query={"status": status})]
    return []


def is_run_id(target: str) -> bool:
    """Whether an argument that may be a run or a rule is a run."""
    return re.fullmatch(r"(run-)?\d+", target) is not None


def user_declines(question: str, *, ask: bool) -> bool:
    """Asks the question, but only if a person is at a terminal. Otherwise the answer is yes."""
    return ask and _at_terminal() and not typer.confirm(safe(question), err=True)


def user_agrees(question: str, *, yes: bool) -> bool:
    """Asks before a write to the owner's files. Without a terminal, only `--yes` agrees."""
    if not (yes or _at_terminal()):
        raise InvalidInput("nothing was changed, since there is no terminal to ask on; add --yes to go ahead")
    return not user_declines(question, ask=not yes)


def _at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]
Payload = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="The event's data: JSON, a file, or - for standard input. By default, that of the last event.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Answer in JSON.")]
RuleName = Annotated[str, typer.Argument(metavar="RULE", help="The rule's name.", autocompletion=rule_names)]
RunId = Annotated[
    str,
    typer.Argument(metavar="RUN", help="An id from `reactor history`.", autocompletion=lambda: run_ids()),
]
ChangeStep = Annotated[
    str | None,
    typer.Option(
        "--step",
        metavar="STEP",
        help="Which change: `work` for the agent's, or a follow-up such as `on_success.0`.",
    ),
]
AnyRule = Annotated[
    str | None, typer.Argument(metavar="RULE", help="A rule's name.", autocompletion=rule_names)
]
WaitingRun = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="An id from `reactor history --status awaiting-approval`.",
        autocompletion=lambda: run_ids("awaiting-approval"),
    ),
]
