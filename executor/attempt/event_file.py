"""The read-only file from which an agent reads the whole event or batch."""

import json
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from executor.attempt.request_context import RequestContext
from executor.workspace.base import EVENTS_FOLDER
from reactor_core.errors import Repairable


@asynccontextmanager
async def event_file(context: RequestContext) -> AsyncIterator[Path]:
    """The file lies alone in its folder, and is there while the block runs."""
    request = context.request
    folder = context.services.home.resolve() / EVENTS_FOLDER / (request.key or request.run_id)
    noted = {name: value for name, value in request.variables.items() if value is not None}
    document = context.event_document() | context.scope["event"] | ({"noted": noted} if noted else {})

    def remove() -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def write() -> None:
        remove()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # With a line for each value, it can be searched and read a page at a time.
        text = json.dumps(
            context.services.environment.for_model.redact(document), ensure_ascii=False, indent=1
        )
        (folder / "event.json").write_text(text, encoding="utf-8", errors="backslashreplace")
        (folder / "event.json").chmod(0o400)

    try:
        try:
            await run_sync(write)
        except OSError as error:
            raise Repairable(
                f"cannot write the event for the agent into {folder}: {error.strerror}"
            ) from error
        yield folder / "event.json"
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(remove)
