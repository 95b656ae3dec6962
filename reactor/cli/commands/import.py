"""The `reactor import` command."""

import getpass
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.inputs import STDIO, read_input
from reactor.cli.options import AsJson, new_app
from reactor.cli.output import hint, say, show_document, show_json, warn
from reactor.words import counted
from reactor_core.errors import Conflict, InvalidInput
from reactor_core.parsing.documents import decode

app = new_app()


@app.command()
def import_rules(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A crontab or rules.json; - for standard input.")
    ] = STDIO,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="PATH", help="A new file, a folder, or - to print.")
    ] = ".",
    system: Annotated[
        bool | None,
        typer.Option("--system/--personal", help="Whether the crontab has a user column, like /etc/crontab."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a rule file from a crontab, or from dsh-reactor's rules.json.

    It never overwrites a file, and names whatever it left out. Try `crontab -l | reactor import`.
    """
    if file == STDIO and sys.stdin.isatty():
        raise typer.BadParameter("give a file, or pipe one in: crontab -l | reactor import")
    from reactor.importers import import_crontab, import_dsh

    data = read_input(file)
    text = decode(data, len(data))
    if file.lower().endswith(".json") or text.lstrip().startswith(("{", "[")):
        name, imported = "dsh-reactor.yaml", import_dsh(text)
    else:
        if system is None and _is_system_crontab(Path(file).absolute()):
            system = True
        name, imported = "crontab.yaml", import_crontab(text, system=system, user=getpass.getuser())
    if not imported.rules:
        raise InvalidInput("\n".join(["there is nothing to import", *imported.left_out]))
    path = None if output == STDIO else _write_new(output, name, imported.yaml_text)
    if as_json:
        written = {"file": str(path.absolute())} if path else {"yaml": imported.yaml_text}
        show_json({**written, "rules": imported.rules, "left_out": imported.left_out})
        return
    if path:
        say(f"Wrote {counted(len(imported.rules), 'rule')} to {path}: {', '.join(imported.rules)}")
    else:
        show_document(imported.yaml_text)
    for line in imported.left_out:
        warn(line)
    if path:
        hint(f"Turn the originals off, or they run twice. Then: reactor serve {shlex.quote(str(path))}")


def _is_system_crontab(path: Path) -> bool:
    return path.match("etc/crontab") or path.match("cron.d/*")


def _write_new(output: str, name: str, text: str) -> Path:
    path = Path(output).expanduser()
    if path.is_dir() or output.endswith("/") or not path.suffix:
        path /= name
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # A crontab is private, and often holds keys.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise Conflict(f"{path} exists, and is left as it is; name another file with --output") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as new:
        new.write(text)
    return path
