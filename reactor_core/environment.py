"""The variables that rules read as `env`, and the removal of their values from all that is recorded."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from types import MappingProxyType

from reactor_core.child_variables import CERTIFICATES, PROXIES
from reactor_core.credentials import (
    ReadingRedactor,
    has_credential_name,
    is_plain_value,
    is_plain_word,
    looks_like_credential,
)
from reactor_core.env_file import read_env_file
from reactor_core.errors import Repairable
from reactor_core.event import Json
from reactor_core.redaction import REDACTED, Redactor, spellings_of

_MAX_DERIVED_SECRETS = 64
_NAMED_VALUE = re.compile(r"\[env\.(\w+)\]")
_CREDENTIAL_ENDINGS = (
    *("_API_KEY", "_AUTH_TOKEN", "REACTOR_MODEL_KEY", "REACTOR_TOKEN", "_WEBHOOK_TOKEN"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
)


class Environment(Redactor):
    """The process's variables, and those of `.env` in the home for names that the process lacks."""

    def __init__(self, home: Path, plain: Mapping[str, Json] = MappingProxyType({})) -> None:
        super().__init__()
        self.for_model = Redactor()
        """For what a model reads. It leaves the plain values, which an agent must be able to work with."""
        self.vars = plain
        """The `vars` setting."""
        self._file = home / ".env"
        self._file_version: tuple[int, ...] | None = None
        self._file_values: dict[str, str] = {}
        self._secrets: dict[str, set[str]] = {}
        self._derived: dict[str, set[str]] = {}
        self._temporary: list[set[str]] = []
        self._plain: dict[str, str] = {}
        self._not_plain: set[str] = set()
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
            self._hide(value, plain=is_plain_value(name, value))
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

    def _hide(self, value: str, *, plain: bool = False) -> None:
        if value not in self._not_plain:
            if not plain:
                self._not_plain.add(value)
            self._secrets[value] = spellings_of(value)
            self._index()

    @contextmanager
    def hiding(self, secrets: Iterable[str]) -> Iterator[None]:
        """Within the block, `redact` hides these too."""
        if not (spellings := set[str]().union(*map(spellings_of, secrets))):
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
            self._derived[value] = spellings_of(value)
            if len(self._derived) > _MAX_DERIVED_SECRETS:
                del self._derived[next(iter(self._derived))]
            self._index()

    def name_plain_values(self, value: Json) -> Json:
        """For a conversation that is stored: no value of `env` is in it, yet the plain ones can come back."""
        value = self.for_model.redact(value)
        if not self._plain or self.redact(value) is value:
            return value
        names = {plain: f"[env.{name}]" for plain, name in self._plain.items()}
        pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
        return self.redact(_map_texts(value, partial(pattern.sub, lambda found: names[found[0]])))

    def restore_plain_values(self, value: Json) -> Json:
        """Undoes `name_plain_values`, also for a variable that no rule has read since the daemon started."""

        def restored(found: re.Match[str]) -> str:
            name, plain = found[1], self.peek(found[1]) or ""
            return plain if is_plain_value(name, plain) and self.get(name) in self._plain else found[0]

        return _map_texts(value, partial(_NAMED_VALUE.sub, restored))

    def _index(self) -> None:
        self._plain = {
            value: name
            for name, value in self._values_read.items()
            if self._secrets.get(value) and value not in self._not_plain
        }
        others = [*self._derived.values(), *self._temporary]
        self.hide_only(chain(*self._secrets.values(), *others))
        hidden = (spellings for value, spellings in self._secrets.items() if value not in self._plain)
        self.for_model.hide_only(chain(*hidden, *others))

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
    return ReadingRedactor(set[str]().union(*map(spellings_of, secrets)), REDACTED)


def _map_texts(value: Json, change: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _map_texts(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
