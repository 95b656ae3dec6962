"""The `reactor completion` command."""

from enum import StrEnum
from typing import Annotated

import typer

from reactor.cli.options import complete, new_app

app = new_app()


class Shell(StrEnum):
    """The shells that have a completion script."""

    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


@app.command()
def completion(
    context: typer.Context,
    shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print a shell's script for completing commands, rules and runs.

    \b
    bash, zsh:  eval "$(reactor completion bash)"
    fish:       reactor completion fish | source
    """
    complete(context.find_root().command, f"source_{shell}")
