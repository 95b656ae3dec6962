"""The variables that rules read as `env`, and the removal of their values from all that is recorded."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from urllib.parse import quote, quote_plus

from pydantic_core import PydanticSerializationError, to_json

from reactor_core.child_variables import CERTIFICATES, PROXIES
from reactor_core.credentials import (
    ReadingRedactor,
    has_credential_name,
    is_plain_word,
    looks_like_credential,
)
from reactor_core.env_file import read_env_file
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.parsing.json_text import dump

REDACTED = "[redacted]"
# Hiding every "1" or "main" would wreck the traces, and give the value away by its gaps.
_MIN_SECRET_LENGTH = 6
_MAX_DERIVED_SECRETS = 64
_CREDENTIAL_ENDINGS = (
    *("_API_KEY", "_AUTH_TOKEN", "REACTOR_MODEL_KEY", "REACTOR_TOKEN", "_WEBHOOK_TOKEN"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)


class Environment:
    """The process's variables, and those of `.env` in the home for names that the process lacks."""

    def __init__(self, home: Path, plain: Mapping[str, Json] = MappingProxyType({})) -> None:
        self.vars = plain
        """The `vars` setting."""
        self._file = home / ".env"
        self._file_version: tuple[int, ...] | None = None
        self._file_values: dict[str, str] = {}
        self._secrets: dict[str, set[str]] = {}
        self._derived: dict[str, set[str]] = {}
        self._temporary: list[set[str]] = []
        self._spellings: tuple[str, ...] = ()
        self._spellings_in_json: tuple[bytes, ...] = ()
        self._values_read: dict[str, str] = {}
        self._credentials: set[str] = set()
        self._reading_redactor: ReadingRedactor | None = None
        self._protect_credentials(dict(os.environ))
        self._read_file()

    def get(self, name: str) -> str | None:
        """The value, which `redact` hides from now on."""
        value = self.peek(name)
        if value is not None and self._values_read.get(name) != value:
            self._values_read[name] = value
            self._hide(value)
            if looks_like_credential(name, value):
                self._add_credential(value)
        return value

    def peek(self, name: str) -> str | None:
        """The value of a variable that is no secret."""
        value = os.environ.get(name)
        return self._read_file().get(name) if value is None else value

    def export_network_variables(self) -> None:
        """Gives this process the proxies and certificates of `.env`, for its libraries and children."""
        own = {name.lower() for name, value in os.environ.items() if value}
        for name, value in self._read_file().items():
            if not value or name.lower() in own:
                continue
            if name in CERTIFICATES:
                os.environ[name] = str(self._file.parent / Path(value).expanduser())
            elif name.lower() in PROXIES:
                os.environ[name] = value

    @property
    def reading_redactor(self) -> ReadingRedactor:
        """For deliveries. Unlike `redact`, it leaves the values of `env` that are no credentials."""
        if self._reading_redactor is None:
            self._reading_redactor = redactor_for(self._credentials)
        return self._reading_redactor

    def protect(self, value: str) -> None:
        """For a value that is known to be a credential."""
        self._hide(value)
        self._add_credential(value)

    def _add_credential(self, value: str) -> None:
        if value not in self._credentials and not is_plain_word(value):
            self._credentials.add(value)
            self._reading_redactor = None

    def _hide(self, value: str) -> None:
        if value not in self._secrets:
            self._secrets[value] = _spellings_of(value)
            self._index()

    @contextmanager
    def hiding(self, secrets: Iterable[str]) -> Iterator[None]:
        """Within the block, `redact` hides these too."""
        if not (spellings := set[str]().union(*map(_spellings_of, secrets))):
            yield
            return
        self._temporary.append(spellings)
        self._index()
        try:
            yield
        finally:
            self._temporary.remove(spellings)
            self._index()

    def protect_derived(self, value: str) -> None:
        """For text computed from a secret. It may differ with each event, so only the latest are kept."""
        if value in self._derived:
            self._derived[value] = self._derived.pop(value)
        elif self.redact(value) is value:
            self._derived[value] = _spellings_of(value)
            if len(self._derived) > _MAX_DERIVED_SECRETS:
                del self._derived[next(iter(self._derived))]
            self._index()

    def redact(self, value: Json) -> Json:
        """A copy without secrets, or the very same object if it holds none."""
        if not self._spellings or (isinstance(value, dict | list) and self._is_clean(value)):
            return value
        return self._redact(value)

    def _is_clean(self, value: Json) -> bool:
        """Searching a structure's JSON is far quicker than walking it."""
        try:
            data = to_json(value, fallback=lambda _: None)
        except PydanticSerializationError:
            return False
        return not any(map(data.__contains__, self._spellings_in_json))

    def _redact(self, value: Json) -> Json:
        if isinstance(value, str):
            if len(value) >= _MIN_SECRET_LENGTH:
                for spelling in self._spellings:
                    if spelling in value:
                        value = value.replace(spelling, REDACTED)
            return value
        if isinstance(value, dict):
            members = {self._redact(key): self._redact(member) for key, member in value.items()}
            return value if members == value else members
        if isinstance(value, list | tuple):
            items = [self._redact(item) for item in value]
            return value if items == list(value) else items
        return value

    def _index(self) -> None:
        # Longest first, so that a secret which holds another one goes as a whole.
        spellings = set[str]().union(*self._secrets.values(), *self._derived.values(), *self._temporary)
        self._spellings = tuple(sorted(spellings, key=len, reverse=True))
        self._spellings_in_json = tuple(dump(spelling)[1:-1] for spelling in spellings)

    def _protect_credentials(self, variables: dict[str, str]) -> None:
        for name, value in variables.items():
            if name.endswith(_CREDENTIAL_ENDINGS) or (name.lower() in PROXIES and "@" in value):
                self.protect(value)
            elif has_credential_name(name):  # A delivery may hold it before any rule has read it.
                self._add_credential(value)

    def _read_file(self) -> dict[str, str]:
        try:
            status = self._file.stat()
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if version != self._file_version:
                # No interpolation: a password may hold "${".
                self._file_values, self._file_version = read_env_file(self._file), version
                self._protect_credentials(self._file_values)
                for name, value in self._file_values.items():
                    if looks_like_credential(name, value):
                        self._add_credential(value)
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise Repairable(f"cannot read {self._file}: {error.strerror}") from None
        return self._file_values


def redactor_for(secrets: Iterable[str]) -> ReadingRedactor:
    return ReadingRedactor(set[str]().union(*map(_spellings_of, secrets)), REDACTED)


def _spellings_of(secret: str) -> set[str]:
    """The secret as it is, and as a URL, JSON or an error message would spell it."""
    secret = secret.strip()
    if len(secret) < _MIN_SECRET_LENGTH:
        return set()
    raw = secret.encode(errors="replace")
    as_json = json.dumps(secret)[1:-1]
    return {
        secret,
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
    }
