"""A file must be written during the run.

A private copy knows what the work wrote. Any other file is compared with how it stood before.
Its time alone would mislead: `wget` and `cp -p` set an old one, and a network drive has a clock of its own.
"""

import os
import time
from hashlib import blake2b
from pathlib import Path
from typing import Literal

import anyio
import anyio.to_thread

from executor.checks.base import Finding
from executor.checks.file import FileCheck
from executor.context import Context
from reactor_core.errors import Repairable
from reactor_core.event import Json

# File times advance in ticks, so two writes within one tick leave the same time.
_TICK = 0.02
_TICK_OF_WHOLE_SECONDS = 2.0


class FileChangedCheck(FileCheck):
    """The `file-changed` check."""

    kind: Literal["file-changed"] = "file-changed"

    async def prepare(self, context: Context) -> Json:
        try:
            _, path, status = await anyio.to_thread.run_sync(self._stat, context, abandon_on_cancel=True)
        except Repairable:  # the path may come from an action's output; `run` then goes by the time
            await anyio.sleep(_TICK)
            return {}
        if status:
            tick = _TICK if status.st_mtime_ns % 10**9 else _TICK_OF_WHOLE_SECONDS
            if 0 < (rest := status.st_mtime + tick - time.time()) <= 2 * tick:
                await anyio.sleep(rest)
        return {"path": _fingerprint(path), "version": _version(status)}

    async def run(self, context: Context, before: Json) -> Finding:
        name, path, status = await anyio.to_thread.run_sync(self._stat, context, abandon_on_cancel=True)
        if status is None:
            return Finding(False, f"{name} does not exist")
        changed = context.place.was_written(path)
        if changed is None:
            original = context.place.original(path)
            changed = await anyio.to_thread.run_sync(
                _has_changed, original, before, context.started, abandon_on_cancel=True
            )
        return Finding(changed, f"{name} was {'' if changed else 'not '}written during this run")

    def _stat(self, context: Context) -> tuple[str, Path, os.stat_result | None]:
        name, path = self.locate(context)
        return name, path, _status(path)

    def requirement(self, path: str) -> str:
        return f"{path} is written during the run"


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _has_changed(path: Path, before: Json, started: float) -> bool:
    status = _status(path)
    if status and before.get("path") == _fingerprint(path):
        return bool(_version(status) != before["version"])
    return status is not None and status.st_ctime > started


def _version(status: os.stat_result | None) -> str | None:
    return status and f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def _fingerprint(path: Path) -> str:
    """The path itself may hold an `env` value, which must not be stored."""
    return blake2b(bytes(path), digest_size=8).hexdigest()
