"""For the plugin: `python -m reactor.dsh.locate HOME [--start]` prints the daemon's address, if one runs."""

import sys

from reactor.home import Home
from reactor.launch import ensure_daemon
from reactor_core.errors import ReactorError


def main(path: str, *flags: str) -> None:
    home = Home.find(path)
    if "--start" in flags:
        try:
            ensure_daemon(home)
        except ReactorError as error:
            sys.exit(str(error))
    print(home.daemon_url() or "")


if __name__ == "__main__":
    main(*sys.argv[1:])
