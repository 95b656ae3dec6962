"""A client that tells the daemon its session and folder."""

import os
from pathlib import Path
from urllib.parse import quote

from reactor.client import Client
from reactor.home import Home, TokenKind


class SeatedClient(Client):
    def __init__(self, home: Home, kind: TokenKind, session: str | None, folder: Path | None) -> None:
        super().__init__(home, kind)
        seat = {"Reactor-Session": session, "Reactor-Folder": folder}
        self._headers |= {name: quote(os.fsencode(value)) for name, value in seat.items() if value}
