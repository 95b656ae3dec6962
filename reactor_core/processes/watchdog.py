"""Ends the children of a daemon that has died.

Each daemon starts a watchdog process, which does this at once. If the watchdog died too, the next
daemon does it when it starts.
"""

import fcntl
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from reactor_core.processes.pid_file import parse_entries

# A shell costs almost no memory while it waits for the daemon's end of the pipe to close.
_WAIT_THEN_RUN = 'read -r _; exec "$@"'
_CLEAN_UP = f"from {__name__} import main; main()"


def start_watchdog(pid_file: Path) -> subprocess.Popen[bytes]:
    clean_up = [sys.executable, "-c", _CLEAN_UP, str(pid_file.absolute())]
    return subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_THEN_RUN, "reactor-guard", *clean_up],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])},
        start_new_session=True,
    )


def clear_if_abandoned(pid_file: Path, *, wait: bool = False) -> None:
    """If the file's daemon is dead, ends the children that the file lists and removes it."""
    with suppress(FileNotFoundError, BlockingIOError), pid_file.open("rb") as file:
        # The lock is shared, so that the watchdog and the next daemon can both finish this work.
        fcntl.flock(file, fcntl.LOCK_SH if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
        data = file.read()
        if entries := parse_entries(pid_file.name, data):
            from reactor_core.processes.trees import end_orphans  # psutil is slow to import

            end_orphans(entries)
        if data:  # an empty file may belong to a daemon that is about to lock it
            pid_file.unlink()


def main() -> None:
    """What the watchdog runs once its daemon has died."""
    clear_if_abandoned(Path(sys.argv[1]), wait=True)
