"""An argument that is either a rule file or the name of a live rule."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.inputs import read_input
from reactor.cli.options import daemon_is_running, rule_names
from reactor_core.errors import NotFound
from reactor_core.parsing.documents import decode

FileOrRule = Annotated[
    str,
    typer.Argument(metavar="FILE_OR_RULE", help="A rule file, or a rule's name.", autocompletion=rule_names),
]
RuleInFile = Annotated[
    str | None, typer.Option("--rule", metavar="NAME", help="Which rule, if the file has several.")
]


def rule_file(given: str) -> Path | None:
    """The file that the argument names, or None if it is a rule's name.

    While a daemon runs, a folder needs a slash, because a workspace may have the same name as its rule.
    """
    path = Path(given).expanduser()
    if path.is_file() or (path.exists() and ("/" in given or not daemon_is_running())):
        return path
    if "/" in given or path.suffix.lower() in (".yaml", ".yml", ".json"):
        raise NotFound(f"there is no file {given}")
    return None


def rule_arguments(given: str, path: Path | None, name: str | None) -> dict[str, object]:
    """The arguments that tell the daemon which rule or draft is meant."""
    if path is None:
        return {"name": given}
    data = read_input(str(path))
    return {"text": decode(data, len(data)), "file": given, "base": str(path.absolute().parent), "name": name}
