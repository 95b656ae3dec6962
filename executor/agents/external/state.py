"""The folders where an external agent keeps its own files."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

import anyio
import anyio.to_thread

from executor.agents.base import AgentTask
from executor.agents.external.stored_log import redact_folder
from executor.host import RUN_SESSION_PREFIX, THREAD_PREFIX
from executor.workspace.files import open_parent

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


@dataclass(frozen=True, slots=True)
class StateFolders:
    """Where the agent keeps its files during one turn."""

    home: Path
    temporary: Path
    """It takes the whole output of long commands, and lasts for one turn."""


@asynccontextmanager
async def state_folders(task: AgentTask, logs: Sequence[str] = (".",)) -> AsyncIterator[StateFolders]:
    """A session keeps its home, without secrets in its `logs`. All else is removed at the end."""
    backend = task.options.backend
    temporary = task.sandbox.temporary if task.sandbox else Path(tempfile.gettempdir())
    temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{backend}-", dir=temporary)).resolve()
    home = folder / "home"
    if task.session is not None:
        home = task.services.home / f"{backend}-sessions" / _folder_name(task.session)
    for each in (home, folder / "tmp"):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.touch()  # Idle ones are pruned.

    def clean_up() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for name in logs if task.session is not None else ():
            redact_folder(home / name, task.services.environment)

    try:
        yield StateFolders(home.resolve(), folder / "tmp")
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(clean_up)


def _folder_name(session: str) -> str:
    is_run, is_thread = (session.startswith(each) for each in (RUN_SESSION_PREFIX, THREAD_PREFIX))
    return ("run-" if is_run else "thread-" * is_thread) + sha256(session.encode()).hexdigest()[:32]


def write_inside(home: Path, name: str, text: str) -> None:
    """Replaces a file in a folder where the agent may have put symlinks. It follows none."""
    parts = name.split("/")
    for depth in range(1, len(parts)):
        with open_parent(home, "/".join(parts[:depth])) as (parent, last), suppress(FileExistsError):
            os.mkdir(last, 0o700, dir_fd=parent)
    with open_parent(home, name) as (parent, last):
        draft = f".{token_hex(8)}"
        with os.fdopen(os.open(draft, _NEW_FILE, 0o600, dir_fd=parent), "w") as file:
            file.write(text)
        os.replace(draft, last, src_dir_fd=parent, dst_dir_fd=parent)


def read_inside(home: Path, name: str, limit: int) -> bytes:
    """Empty unless a plain file is there."""
    with suppress(OSError), open_parent(home, name) as (parent, last):
        descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            return os.pread(descriptor, limit, 0)
        finally:
            os.close(descriptor)
    return b""


def remove_inside(home: Path, name: str) -> None:
    with suppress(OSError), open_parent(home, name) as (parent, last):
        os.unlink(last, dir_fd=parent)
