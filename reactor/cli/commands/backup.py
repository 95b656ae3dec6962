"""The `reactor backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.options import AsJson, new_app
from reactor.cli.output import hint, say, show_json
from reactor.home import Home

app = new_app()


@app.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Copy the database, settings, tokens and kept changes. Safe while the daemon runs."""
    from reactor.store.backup import back_up

    files = back_up(Home.find(), destination)
    folder = files[0].parent
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    if as_json:
        show_json({"path": str(folder), "files": [file.name for file in files], "size": size})
    else:
        say(f"Backed up to {folder}: {', '.join(file.name for file in files)} ({size:,} bytes)")
        hint("It holds secrets. To restore, start the daemon with a copy of this folder as its home.")
