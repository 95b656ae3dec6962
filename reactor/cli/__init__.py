"""The `reactor` command."""

import sys
from importlib import import_module

from reactor_core.errors import ReactorError


def main() -> None:
    try:
        import_module(f"reactor.cli.commands.{sys.argv[1]}").app(sys.argv[2:])
    except ReactorError as error:
        sys.exit(f"reactor: {error}")
