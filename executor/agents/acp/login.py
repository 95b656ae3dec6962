"""Lends the owner's login to an agent, and brings its renewed tokens back.

The agent gets a copy, since it needs to write the folder around the file, and that folder of the owner's
also holds settings and hooks. Renewing a token can end the old one, so both sides must get the new one.
"""

import json
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio

from executor.agents.base import AgentTask
from executor.agents.external.state import read_inside, remove_inside, write_inside
from reactor_core.credentials import looks_like_credential
from reactor_core.trace import StepKind

Content = dict[str, Any]

_TOKENS = ("accessToken", "refreshToken", "access_token", "refresh_token", "id_token", "access", "refresh")
_TIMES = ("expiresAt", "refreshTokenExpiresAt", "expiry_date", "expires", "last_refresh")
_MAX_SIZE = 1024 * 1024
_SYNC_INTERVAL = 1


def read_login(path: Path) -> Content:
    """Empty if there is none."""
    with suppress(OSError):
        return _parsed(path.read_bytes())
    return {}


class _LentLogin:
    """The owner's login file and the agent's copy of it."""

    def __init__(self, task: AgentTask, owners: Path, keys: tuple[str, ...], home: Path, name: str) -> None:
        self._task = task
        self._owners = owners
        self._keys = keys
        self._home = home
        self._name = name
        self._agreed: Content = {}
        self._warned = False

    def sync(self) -> None:
        """If both sides have changed the login, the owner's wins."""
        whole = read_login(self._owners)
        if not (lent := {key: whole[key] for key in self._keys if key in whole}):
            return
        if lent != self._agreed:
            self._protect(lent)
            write_inside(self._home, self._name, json.dumps(lent))
        else:
            copy = _parsed(read_inside(self._home, self._name, _MAX_SIZE))
            if (lent := _renewed(lent, copy)) != self._agreed:
                self._protect(lent)
                _replace(self._owners.resolve(), json.dumps(whole | lent, indent=2))
        self._agreed = lent

    def try_sync(self) -> None:
        try:
            self.sync()
        except OSError as error:
            if not self._warned:
                text = f"the login {self._owners} could not be renewed ({error}); you may need to sign in"
                self._task.trace(StepKind.ACTION, text, ok=False)
            self._warned = True

    async def sync_forever(self) -> None:
        while True:
            await anyio.sleep(_SYNC_INTERVAL)
            self.try_sync()

    def _protect(self, content: Content) -> None:
        for key, value in _texts(content):
            if value and (key in (*_TOKENS, "key") or looks_like_credential(key, value)):
                self._task.services.environment.protect(value)


@asynccontextmanager
async def lend_login(
    task: AgentTask, owners: Path, *, keys: tuple[str, ...], home: Path, name: str
) -> AsyncIterator[None]:
    """Within the block, the file `name` in `home` has these keys of the owner's file."""
    login = _LentLogin(task, owners, keys, home, name)
    login.sync()
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(login.sync_forever)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    finally:
        login.try_sync()
        remove_inside(home, name)


def _renewed(old: Content, new: Content) -> Content:
    """Takes only tokens and their times. Other keys can name a server, or settings to fetch."""
    result = dict(old)
    for key, before in old.items():
        after = new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            result[key] = _renewed(before, after)
        elif key in _TOKENS + _TIMES and after and _kind(after) is _kind(before) is not None:
            result[key] = after
    return result


def _kind(value: object) -> type | None:
    if isinstance(value, str):
        return str if value.isascii() and value.isprintable() else None
    return float if isinstance(value, int | float) and abs(value) < 1e18 else None


def _texts(content: Content) -> Iterator[tuple[str, str]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _texts(value)
        elif isinstance(value, str):
            yield key, value


def _parsed(data: bytes) -> Content:
    with suppress(ValueError, RecursionError):
        if isinstance(content := json.loads(data), dict):
            return content
    return {}


def _replace(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
