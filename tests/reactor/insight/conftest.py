"""The `reactor` command in this process, for commands that need no daemon of their own."""

import io
import json
import os
import sys
from dataclasses import dataclass

import pytest

from reactor.cli import main


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(daemon, monkeypatch, capsys):
    """Works in `daemon.work`, with the daemon's home, whether or not that has been started."""
    for name in [name for name in os.environ if name not in daemon.env]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("REACTOR_HOME", str(daemon.home))
    monkeypatch.chdir(daemon.work)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["reactor", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main()
        return Done(stop.value.code, *capsys.readouterr())

    return run
