"""The root command. It finds subcommands by their files, and imports only the one that is called."""

import os
import pkgutil
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from reactor import __version__
from reactor.cli import commands
from reactor.cli.output import say
from reactor_core.errors import did_you_mean

_GROUPS = {
    "The daemon": ("demo", "serve", "status", "open", "doctor", "service", "worker", "backup"),
    "Writing rules": ("check", "test", "backtest", "explain", "schema", "import"),
    "Rules": ("list", "define", "run", "pause", "resume", "remove", "confirm", "cron"),
    "Runs": (
        "history",
        "spend",
        "trace",
        "transcript",
        "reply",
        "approve",
        "reject",
        "cancel",
        "retry",
        "dismiss",
    ),
    "Changes": ("diff", "apply", "undo"),
    "Other programs": ("token", "mcp", "connect", "completion"),
}
# What other tools call the same thing.
_SYNONYMS = {
    **dict.fromkeys(("log", "logs", "runs"), "history"),
    **dict.fromkeys(("cost", "usage"), "spend"),
    **dict.fromkeys(("add", "create"), "define"),
    **dict.fromkeys(("revert", "rollback"), "undo"),
    **dict.fromkeys(("delete", "rm"), "remove"),
    **dict.fromkeys(("daemon", "start", "up"), "serve"),
    **dict.fromkeys(("lint", "validate"), "check"),
}


class RootCommand(TyperGroup):
    """The group of all commands. Each is a module of `reactor.cli.commands`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in (known := self.list_commands(ctx)):
            return self._add_shared_options(get_command(import_module(f"{commands.__name__}.{cmd_name}").app))
        if not ctx.resilient_parsing:
            advice = did_you_mean(_SYNONYMS.get(cmd_name, cmd_name), known)
            ctx.fail(f'there is no command "{cmd_name}"{advice}')
        return None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        for title, names in {**_GROUPS, "More": tuple(left)}.items():
            found = [(name, left.pop(name, None)) for name in names]
            if rows := [(name.ljust(10), each.get_short_help_str(120)) for name, each in found if each]:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _add_shared_options(self, command: Any) -> Any:
        """Every command takes `--home`, and has plain help, which loads much faster than Rich's."""
        command.rich_markup_mode = None
        command.params += [each for each in self.params if each.name == "home"]
        for each in getattr(command, "commands", {}).values():
            self._add_shared_options(each)
        return command


def _set_home(folder: str | None) -> None:
    if folder:
        os.environ["REACTOR_HOME"] = folder


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"reactor {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=RootCommand,
    add_completion=False,
    rich_markup_mode=None,
    epilog="Start with `reactor demo`, or `reactor serve FOLDER`. `reactor COMMAND --help` says more.",
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


@app.callback()
def reactor(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_show_version, help="Show the version.")
    ] = False,
    home: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            is_eager=True,
            expose_value=False,
            callback=_set_home,
            help="The folder with the daemon's settings and history. By default, REACTOR_HOME.",
        ),
    ] = None,
) -> None:
    """Reactor watches for events, and runs agents or fixed actions when a rule matches."""
