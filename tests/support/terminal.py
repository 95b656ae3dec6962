"""The `reactor` command on a pseudo-terminal."""

import os
import pty
import re
import select
import termios

from tests.support.daemon import eventually
from tests.support.launch import start_reactor


class Terminal:
    def __init__(self, daemon, *arguments, columns=80, env=None):
        self._screen, device = pty.openpty()
        termios.tcsetwinsize(device, (50, columns))
        self._bytes = b""
        self.process = start_reactor(
            *arguments,
            env={**daemon.env, "TERM": "xterm", "NO_COLOR": "", **(env or {})},
            cwd=daemon.work,
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        self._device = device

    @property
    def raw(self):
        while self._screen and select.select([self._screen], [], [], 0)[0]:
            self._bytes += os.read(self._screen, 65536)
        return self._bytes.decode(errors="replace").replace("\r\n", "\n")

    @property
    def text(self):
        """Without the colours that Reactor itself uses."""
        return re.sub(r"\x1b\[(0|1|2|31|32|33|36)m", "", self.raw)

    def expect(self, text):
        eventually(lambda: text in self.text, lambda: f"{text!r} in {self.text!r}")
        return self

    def type(self, line):
        os.write(self._screen, f"{line}\n".encode())
        return self

    def end(self):
        eventually(lambda: self.raw is not None and self.process.poll() is not None, lambda: self.text)
        self._bytes = self.raw.encode()
        os.close(self._screen)
        os.close(self._device)
        self._screen = None
        return self

    @property
    def code(self):
        return self.process.returncode
