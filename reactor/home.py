"""The daemon's private folder: its lock, address, tokens and database. The CLI finds the daemon here."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from reactor_core.errors import Conflict, StorageError


class TokenKind(StrEnum):
    """Whom a token is for. The value is the name of its file."""

    OWNER = "owner"
    AGENT = "agent"
    WEBHOOK = "webhook"


@dataclass(frozen=True, slots=True)
class Home:
    """The folder of one daemon. It may not exist yet."""

    path: Path

    @classmethod
    def find(cls, given: Path | str | None = None) -> "Home":
        if not (path := given or os.environ.get("REACTOR_HOME")):
            from platformdirs import user_data_path

            path = user_data_path("reactor")
        return cls(Path(path).expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.path / "reactor.db"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def dsh_origins_file(self) -> Path:
        return self.path / "dsh.origins"

    def dsh_origins(self) -> list[str]:
        """Where DSH Web is served, as `reactor connect dsh` recorded it."""
        return self.dsh_origins_file.read_text().split() if self.dsh_origins_file.exists() else []

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot make Reactor's home: {error}; set REACTOR_HOME") from error

    def token(self, kind: TokenKind) -> str:
        path = self.path / f"{kind}.token"
        if not path.exists():
            self.create()
            # A link never replaces, so two first callers agree on one token.
            temporary = self._write_temporary(secrets.token_urlsafe(32))
            try:
                os.link(temporary, path)
            except FileExistsError:
                pass
            finally:
                temporary.unlink()
        if not (token := path.read_text().strip()):
            raise StorageError(f"{path} is empty; delete it to get a new token")
        return token

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Holds the home for one daemon. The system lets go of the lock however the process ends."""
        self.create()
        with (self.path / "daemon.lock").open("a") as lock:
            try:
                # Unlike flock, this lock is not inherited by children, which may outlive the daemon.
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                raise Conflict(
                    f"a daemon is already running on {self.path}; stop it, or set another REACTOR_HOME"
                ) from None
            try:
                self._address_file.unlink(missing_ok=True)
                yield
            finally:
                self._address_file.unlink(missing_ok=True)

    def announce(self, url: str, version: str) -> None:
        """Writes the daemon's address where clients look for it."""
        address = {"url": url, "pid": os.getpid(), "version": version}
        self._write_temporary(json.dumps(address)).replace(self._address_file)

    def daemon_url(self) -> str | None:
        """None if no daemon runs, so that a token never goes to whatever took over a dead daemon's port."""
        address = self._address()
        return str(address["url"]) if address else None

    def daemon_version(self) -> str | None:
        """None if no daemon runs. Release 0.1.0 does not announce its version."""
        address = self._address()
        return str(address.get("version", "0.1.0")) if address else None

    def is_claimed(self) -> bool:
        """Whether another process holds the home. In the holder, closing the file would release its lock."""
        try:
            with (self.path / "daemon.lock").open("r+") as lock:
                os.lockf(lock.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def _address_file(self) -> Path:
        return self.path / "daemon.json"

    def _address(self) -> dict[str, object] | None:
        try:
            address: dict[str, object] = json.loads(self._address_file.read_text())
        except FileNotFoundError:
            return None
        return address if address["pid"] == os.getpid() or self.is_claimed() else None

    def _write_temporary(self, text: str) -> Path:
        temporary = self.path / f".draft-{secrets.token_hex(8)}"
        try:
            with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            temporary.unlink(missing_ok=True)
            raise StorageError(f"cannot write in {self.path}: {error.strerror}") from error
        return temporary
