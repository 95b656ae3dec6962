from enum import StrEnum
from typing import Annotated

import typer

from reactor.cli.options import new_app
from reactor.cli.root import answer_shell

app = new_app()


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


@app.command()
def completion(shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")]) -> None:
    """Print a shell's script for completing commands, rules and runs.

    \b
    bash, zsh:  eval "$(reactor completion bash)"
    fish:       reactor completion fish | source
    """
    answer_shell(f"source_{shell}")
